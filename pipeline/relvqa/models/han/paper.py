"""The Hypergraph Attention Network as its paper describes it.

I images, R regions, S symbols, E word vector width, D width.
"""

from torch import Tensor, nn

from relvqa.models.han.coattention import JointEncoder, build_region_nodes
from relvqa.models.han.hyperedges import Nodes
from relvqa.models.han.message_passing import MessagePassing
from relvqa.models.han.mrn import BLOCK_DROPOUTS
from relvqa.models.layers import Dropout, build_unit_linear, dense
from relvqa.settings.han import HanSettings
from relvqa.structures.batch import Batch, Hypergraphs


class GraphEncoder(nn.Module):
    def __init__(self, vector_width: int, settings: HanSettings) -> None:
        super().__init__()
        self.project = build_unit_linear(vector_width, settings.width)
        self.pass_messages = MessagePassing(settings.width) if settings.message_passing else None

    def forward(self, embeddings_SE: Tensor, graphs: Hypergraphs) -> Nodes:
        states_SD = self.project(embeddings_SE[:, : self.project.in_features])
        if self.pass_messages:
            return self.pass_messages(states_SD, graphs)
        return Nodes(states_SD, graphs.symbols_GN, graphs.walks_GMK, graphs.counts_GM)


class HAN(nn.Module):
    def __init__(
        self, settings: HanSettings, vector_width: int, feature_width: int, answer_count: int
    ) -> None:
        super().__init__()
        self.question = GraphEncoder(vector_width, settings)
        self.scene = GraphEncoder(vector_width, settings) if settings.inputs != "image" else None
        if self.scene:  # both graphs start with the same word embeddings
            self.scene.load_state_dict(self.question.state_dict())
        self.regions = None
        if settings.inputs != "symbols":
            self.regions = dense(feature_width, settings.width, settings.dropout)
        self.joint = JointEncoder(settings)
        output_layer = nn.Linear(self.joint.width, answer_count)
        nn.init.zeros_(output_layer.weight)
        # MRN's last block ends in this dropout already.
        self.classify = nn.Sequential(
            Dropout(0 if self.joint.merge else BLOCK_DROPOUTS[-1]), output_layer
        )

    def initialize_prior(self, logit: float) -> None:
        nn.init.constant_(self.classify.get_parameter("1.bias"), logit)

    def forward(self, batch: Batch) -> Tensor:
        """Return the answer logits, (Q, A)."""
        assert batch.symbols
        embeddings_SE, parses, scenes = batch.symbols
        question = self.question(embeddings_SE, parses)
        image_graphs = [self.scene(embeddings_SE, scenes)] if self.scene else []
        if self.regions:
            features_IRF = batch.regions.features_IRF.to(question.states_XD.dtype)
            image_graphs.append(build_region_nodes(self.regions(features_IRF), batch.regions))
        return self.classify(
            self.joint(question, [(nodes, batch.image_Q) for nodes in image_graphs])
        )
