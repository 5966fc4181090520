"""The downloadable files: each one's path under data.root, URL and archive members."""

from fnmatch import fnmatchcase
from typing import NamedTuple

VQA_URL = "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa"
COCO_URL = "http://images.cocodataset.org/zips"
VQA_CP_URL = "https://computing.ece.vt.edu/~aish/vqacp"
GQA_URL = "https://nlp.stanford.edu/data/gqa"
VG_URL = "https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset"
VG_IMAGES_URL = "https://cs.stanford.edu/people/rak248/VG_100K_2"
VG_LABELS_URL = "https://raw.githubusercontent.com/peteanderson80/bottom-up-attention/master/data"


class Download(NamedTuple):
    base_url: str  # the URL without the filename
    member_pattern: str | None = None  # glob for the files or the directory in an archive


DOWNLOAD_CATALOG = {
    "vqa2/v2_Questions_Train_mscoco.zip": Download(VQA_URL, "*_train2014_questions.json"),
    "vqa2/v2_Questions_Val_mscoco.zip": Download(VQA_URL, "*_val2014_questions.json"),
    "vqa2/v2_Questions_Test_mscoco.zip": Download(VQA_URL, "*_test*2015_questions.json"),
    "vqa2/v2_Annotations_Train_mscoco.zip": Download(VQA_URL, "*_train2014_annotations.json"),
    "vqa2/v2_Annotations_Val_mscoco.zip": Download(VQA_URL, "*_val2014_annotations.json"),
    "vqa2/train2014.zip": Download(COCO_URL, "train2014"),
    "vqa2/val2014.zip": Download(COCO_URL, "val2014"),
    "vqa2/test2015.zip": Download(COCO_URL, "test2015"),
    "vqacp2/vqacp_v2_train_questions.json": Download(VQA_CP_URL),
    "vqacp2/vqacp_v2_train_annotations.json": Download(VQA_CP_URL),
    "vqacp2/vqacp_v2_test_questions.json": Download(VQA_CP_URL),
    "vqacp2/vqacp_v2_test_annotations.json": Download(VQA_CP_URL),
    "gqa/questions1.2.zip": Download(GQA_URL, "*_questions*.json"),
    "gqa/sceneGraphs.zip": Download(GQA_URL, "[tv][ra]*_sceneGraphs.json"),
    "gqa/eval.zip": Download(GQA_URL, "val_choices.json"),
    "gqa/images.zip": Download("https://downloads.cs.stanford.edu/nlp/data/gqa", "images"),
    "vg/image_data.json.zip": Download(VG_URL, "image_data.json"),
    "vg/attributes.json.zip": Download(VG_URL, "attributes.json"),
    "vg/relationships.json.zip": Download(VG_URL, "relationships.json"),
    "vg/question_answers.json.zip": Download(VG_URL, "question_answers.json"),
    "vg/relationship_alias.txt": Download(VG_URL),
    "vg/images.zip": Download(VG_IMAGES_URL, "VG_100K"),
    "vg/images2.zip": Download(VG_IMAGES_URL, "VG_100K_2"),
    "glove/glove.6B.zip": Download("http://nlp.stanford.edu/data", "glove.6B.*d.txt"),
    "detector/faster_rcnn_from_caffe_attr_original.pkl": Download("http://nlp.cs.unc.edu/models"),
    "detector/objects_vocab.txt": Download(f"{VG_LABELS_URL}/genome/1600-400-20"),
    "detector/attributes_vocab.txt": Download(f"{VG_LABELS_URL}/genome/1600-400-20"),
}
# Leading bytes of the placeholders that a failed download leaves instead of the file.
PLACEHOLDER_SIGNATURES = {b"<": "a web page", b"version https://git-lfs": "a Git LFS pointer"}


def find_download_key(group: str, name: str) -> str | None:
    """Return the catalog key of the download that is, or contains, the file `name`."""
    for key, download in DOWNLOAD_CATALOG.items():
        key_group, _, filename = key.partition("/")
        if key_group == group and fnmatchcase(name, download.member_pattern or filename):
            return key
    return None


def get_download_url(key: str) -> str:
    return f"{DOWNLOAD_CATALOG[key].base_url}/{key.partition('/')[2]}"


def detect_placeholder(prefix: bytes) -> str | None:
    """Describe the placeholder whose content starts with `prefix`, or return None."""
    prefix = prefix.lstrip(b"\xef\xbb\xbf \t\r\n")
    return next(
        (
            description
            for signature, description in PLACEHOLDER_SIGNATURES.items()
            if prefix.startswith(signature)
        ),
        None,
    )
