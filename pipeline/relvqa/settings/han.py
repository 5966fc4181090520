"""Settings for scene graphs, hyperedges and Hypergraph Attention Networks."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from relvqa.settings.section import Section, Seed

Count = Annotated[int, Field(ge=1, le=2000)]
Steps = Annotated[int, Field(ge=0, le=16)]
# The defaults of han_train that override those of train.
HAN_TRAINING_DEFAULTS = {
    "epochs": 10,
    "batch_size": 64,
    "loss": "softmax",
    "optimiser": "adam",
    "learning_rate": 0.002,
    "warmup_epochs": 1,
    "decay_after": 5,
    "decay_every": 1,
    "decay_factor": 0.6,
    "gradient_clip": 1.0,
}


class SceneGraphSettings(Section):
    source: Literal["predicted", "oracle"] = Field(
        "predicted", description="predicted, or oracle for GQA's ground truth."
    )
    confidence: float = Field(0.3, ge=0, le=1, description="Minimum confidence of an object label.")
    attribute_confidence: float = Field(
        0.3, ge=0, le=1, description="Minimum confidence of an attribute."
    )
    max_objects: int = Field(100, ge=1, le=100, description="Maximum objects per predicted graph.")
    max_relations: int = Field(
        50,
        ge=0,
        le=1000,
        description="Maximum relations per predicted graph; the most probable are kept.",
    )
    min_probability: float = Field(
        0.1,
        gt=0,
        le=1,
        description="Minimum probability of a relation, estimated from the training graphs.",
    )


class WalkSettings(Section):
    """Random walk parameters for either question graphs or scene graphs."""

    count: Count
    steps: Steps
    epsilon: float
    start_epsilon: float
    seed: Seed


class HanSettings(Section):
    grounded: bool = Field(
        True, description="Use the grounded model; false selects the paper's model."
    )
    inputs: Literal["auto", "symbols", "image", "both"] = Field(
        "auto", description="symbols, image or both; auto is both, but symbols on oracle graphs."
    )
    hyperedges: bool = Field(
        True, description="Attend to hyperedges; false attends to single nodes."
    )
    num_hyperedges: Count = Field(100, description="Random walks sampled per image.")
    steps: Steps = Field(3, description="Steps per image walk.")
    question_hyperedges: Count = Field(50, description="Random walks sampled per question.")
    question_steps: Steps = Field(3, description="Steps per question walk.")
    epsilon: float = Field(
        0.001, ge=0, lt=1, description="Transition weight between nodes without an edge."
    )
    start_epsilon: float = Field(
        1.0, gt=0, le=100, description="Added to a node's degree to give its start weight."
    )
    walk_seed: Seed = Field(
        0, description="Random seed for walks, combined with the graph's content."
    )
    message_passing: bool = Field(True, description="Whether the paper's model uses its eq. 3.")
    operator: Literal["ban", "ban_residual", "mfb"] = Field(
        "ban", description="ban (concatenates glimpses), ban_residual (sums them) or mfb."
    )
    merge: Literal["mrn", "concatenate"] = Field(
        "concatenate", description="Fusion of the symbol and image branches: mrn or concatenate."
    )
    width: int = Field(
        128, ge=8, le=4096, multiple_of=8, description="Dimension of node embeddings and glimpses."
    )
    glimpses: int = Field(8, ge=1, le=16, description="Number of co-attention maps.")
    hops: int = Field(2, ge=0, le=8, description="Attention iterations between grounded objects.")
    dropout: float = Field(
        0.2, ge=0, le=0.9, description="Dropout rate on region features and in the grounded model."
    )

    def get_walk_settings(self, modality: Literal["questions", "images"]) -> WalkSettings:
        return WalkSettings(
            count=self.num_hyperedges if modality == "images" else self.question_hyperedges,
            steps=self.steps if modality == "images" else self.question_steps,
            epsilon=self.epsilon,
            start_epsilon=self.start_epsilon,
            seed=self.walk_seed,
        )

    @model_validator(mode="after")
    def _check_grounded_inputs(self) -> Self:
        if self.grounded and self.inputs == "image":
            raise ValueError(
                "inputs is image, but grounded requires symbols: set grounded to false"
            )
        return self
