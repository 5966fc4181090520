"""Settings for the models on region-word similarities."""

from pydantic import Field

from relvqa.settings.section import Section

# The defaults of similarity_train that differ from those of train.
SIMILARITY_TRAINING_DEFAULTS = {
    "epochs": 5,
    "min_steps": 300,
    "batch_size": 128,
    "questions_per_image": 4,
    "loss": "softmax",
    "repeat_exponent": 0.7,
    "optimiser": "adamw",
    "learning_rate": 0.008,
    "schedule": "linear",
    "gradient_clip": 1.0,
    "precision": "float32",
}


class SimilaritySettings(Section):
    width: int = Field(64, ge=2, le=4096, multiple_of=2, description="Hidden dimension.")
    max_words: int = Field(32, ge=1, le=64, description="Questions are truncated to this length.")
    dropout: float = Field(0.15, ge=0, le=0.9, description="Dropout on words and fused features.")
