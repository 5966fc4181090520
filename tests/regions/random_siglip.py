import string

import tokenizers
import transformers


def save_random_siglip(directory):
    """A tiny SigLIP with 14 x 14 patches, whose tokens are characters."""
    tokens = ["<pad>", "<unk>", *string.ascii_lowercase, *string.digits]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token="<unk>"))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>"
    ).save_pretrained(directory)
    tower = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = transformers.SiglipConfig(
        text_config=tower | {"vocab_size": len(tokens), "max_position_embeddings": 12},
        vision_config=tower | {"image_size": 28, "patch_size": 2},
    )
    transformers.SiglipModel(config).save_pretrained(directory)
    transformers.SiglipImageProcessor(size={"height": 28, "width": 28}).save_pretrained(directory)
