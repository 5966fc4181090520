import transformers


def save_random_detr(directory):
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone, d_model=32, encoder_layers=1, decoder_layers=1, num_queries=12
    )
    transformers.DetrForObjectDetection(config).save_pretrained(directory)
    transformers.DetrImageProcessor().save_pretrained(directory)
