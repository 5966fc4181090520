"""Reference implementations of the papers' equations, as loops over a layer's weights."""

import math
from functools import partial

import torch
from torchvision.ops import box_iou


def compute_relative_geometry(box_i, box_j, width):
    (x_i, y_i, w_i, h_i), (x_j, y_j, w_j, h_j) = (
        (x, y, max(right - x, 1), max(bottom - y, 1))
        for x, y, right, bottom in (box_i.tolist(), box_j.tolist())
    )
    ratios = max(abs(x_i - x_j) / w_i, 1e-3), max(abs(y_i - y_j) / h_i, 1e-3), w_j / w_i, h_j / h_i
    frequency_count = width // 8
    phases = [
        100 * math.log(r) / 1000 ** (k / frequency_count)
        for r in ratios
        for k in range(frequency_count)
    ]
    return torch.tensor([*map(math.sin, phases), *map(math.cos, phases)], dtype=torch.float64)


def concatenate_weights(from_region, from_question):
    """Return the matrix that acts on [v ‖ q]. Its q half is 0 if `from_question` is None."""
    W_v = from_region.weight
    return torch.cat([W_v, from_question.weight if from_question else torch.zeros_like(W_v)], dim=1)


def get_joint_weights(projection):
    """Return the matrices that act on [v ‖ q], indexed by head and direction."""
    matrix = concatenate_weights(projection.from_region, projection.from_question)
    return matrix.unflatten(0, projection.axes)


def list_edges(i, edges, label_count):
    """Return (neighbor, direction, bias index) per edge. Directions are out, in and self."""
    outgoing = [(j, 0, int(label)) for j, label in enumerate(edges[i]) if label]
    incoming = [
        (j, 1, int(label) + label_count - 1) for j, label in enumerate(edges[:, i]) if label
    ]
    return [*outgoing, *incoming, (i, 2, -1)]


def encode_implicit(encoder, v, q, boxes, edges):
    """Equations 2 and 4 to 7."""
    inputs = [torch.cat([v_i, q]) for v_i in v]
    W = get_joint_weights(encoder.value)[:, 0]
    U = get_joint_weights(encoder.query)[:, 0]
    # Any weights on the question's half of the keys must give the same result.
    V = torch.cat([encoder.key.weight, torch.randn_like(encoder.key.weight)], dim=1)
    V, w = V.view_as(W), encoder.box_weight.weight
    rows = []
    for i in range(len(v)):
        heads = []
        for m in range(len(W)):
            weights = []
            for j in range(len(v)):
                visual = (U[m] @ inputs[i]) @ (V[m] @ inputs[j]) / math.sqrt(len(U[m]))
                box = w[m] @ compute_relative_geometry(boxes[i], boxes[j], w.shape[1])
                weights.append(box.clamp(min=1e-6) * visual.exp())
            terms = (a / sum(weights) * (W[m] @ x) for a, x in zip(weights, inputs, strict=True))
            heads.append(sum(terms).relu())
        rows.append(v[i] + torch.cat(heads))
    return torch.stack(rows)


def encode_explicit(encoder, v, q, boxes, edges):
    """Equations 2, 4 and 8."""
    inputs = [torch.cat([v_i, q]) for v_i in v]
    U, V, W = (
        get_joint_weights(encoder.query)[:, 0],
        get_joint_weights(encoder.keys),
        get_joint_weights(encoder.values),
    )
    V = torch.cat([V, V[:, :1] + get_joint_weights(encoder.loop_key)], dim=1)
    W = torch.cat([W, W[:, :1] + get_joint_weights(encoder.loop_value)], dim=1)
    b, c, label_count = encoder.value_bias_HLK, encoder.logit_bias_LH, encoder.label_count
    rows = []
    for i in range(len(v)):
        heads = []
        for m in range(len(U)):
            weights, messages = [], []
            for j, direction, label in list_edges(i, edges, label_count):
                similarity = (U[m] @ inputs[i]) @ (V[m, direction] @ inputs[j])
                weights.append((similarity / math.sqrt(len(U[m])) + c[label, m]).exp())
                messages.append(W[m, direction] @ inputs[j] + b[m, label])
            terms = (a / sum(weights) * x for a, x in zip(weights, messages, strict=True))
            heads.append(sum(terms).relu())
        rows.append(v[i] + torch.cat(heads))
    return torch.stack(rows)


def encode_convolution(encoder, v, q, boxes, edges):
    """Equation 8, with equal weights."""
    W = concatenate_weights(encoder.from_region, encoder.from_question).chunk(3)
    rows = []
    for i in range(len(v)):
        messages = [
            W[direction] @ torch.cat([v[j], q]) + encoder.value_bias_LD[label]
            for j, direction, label in list_edges(i, edges, encoder.label_count)
        ]
        rows.append(v[i] + (sum(messages) / len(messages)).relu())
    return torch.stack(rows)


def run_lstm(layer, inputs):
    h = c = inputs.new_zeros(layer.hidden_size)
    states = []
    for x in inputs:
        gates = (
            layer.weight_ih_l0 @ x + layer.bias_ih_l0 + layer.weight_hh_l0 @ h + layer.bias_hh_l0
        )
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4)
        c = forget_gate.sigmoid() * c + input_gate.sigmoid() * candidate.tanh()
        h = output_gate.sigmoid() * c.tanh()
        states.append(h)
    return torch.stack(states)


def encode_bilstm(encoder, v, q, boxes, edges):
    forward_states, backward_states = (
        run_lstm(encoder.forwards, v),
        run_lstm(encoder.backwards, v.flip(0)).flip(0),
    )
    return v + torch.cat([forward_states, backward_states], dim=1)


def encode_question(encoder, tokens):
    """Return the summary and the word states."""
    embedded = torch.cat([encoder.fixed.weight[tokens], encoder.learnt.weight[tokens]], dim=1)
    states, _ = encoder.gru(embedded)
    weights = [encoder.attention(state).exp() for state in states]
    return sum(a / sum(weights) * h for a, h in zip(weights, states, strict=True)), states


def fuse_top_down(fusion, v, q, words, boxes):
    weights = [fusion.score(fusion.region_key(v_i) * fusion.question_key(q)).exp() for v_i in v]
    attended = sum(a / sum(weights) * v_i for a, v_i in zip(weights, v, strict=True))
    return fusion.region_value(attended) * fusion.question_value(q)


def apply_tucker(layer, q, v):
    """Build the full core tensor from outer products. A constant input of 1 carries the biases."""

    def get_factors(linear):
        bias = torch.zeros_like(linear.weight[:, 0]) if linear.bias is None else linear.bias
        return torch.cat([linear.weight, bias[:, None]], dim=1).unflatten(0, layer.axes)

    A, B, one = (
        get_factors(layer.question_factors),
        get_factors(layer.visual_factors),
        q.new_ones(1),
    )
    core = sum(A_k[:, :, None] * B_k[:, None] for A_k, B_k in zip(A, B, strict=True))
    q, v = torch.cat([layer.embed_question(q), one]), torch.cat([layer.embed_visual(v), one])
    return layer.output(core @ v @ q / math.sqrt(len(A)))


def fuse_mutan(fusion, v, q, words, boxes):
    score = fusion.score or torch.nn.Identity()
    maps = torch.stack([score(apply_tucker(fusion.attend, q, v_i)) for v_i in v]).softmax(dim=0).T
    glimpses = [sum(a * v_i for a, v_i in zip(weights, v, strict=True)) for weights in maps]
    return apply_tucker(fusion.join, q, torch.cat(glimpses))


def apply_piecewise_linear(function, x):
    """Sum each segment's increment, weighted by the fraction of the segment below x."""
    increments = function.rises_P.abs() / function.rises_P.abs().sum()
    return increments @ (len(increments) * x - torch.arange(len(increments))).clamp(0, 1)


def compute_count(counter, logits, boxes):
    """Section 4 of Zhang et al. (2018), in its notation."""
    f1, f2, f3, f4, f5, f6, f7, f8 = (
        partial(apply_piecewise_linear, f) for f in counter.children()
    )
    top_indices = logits.argsort(descending=True)[:10]
    a, D, n = (
        logits[top_indices].sigmoid(),
        1 - box_iou(boxes[top_indices], boxes[top_indices]),
        range(len(top_indices)),
    )
    X = [[f4(a[i] * a[j]) * f5(D[i, j]) for j in n] for i in n]

    def compute_similarity(i, j):
        return f3(1 - abs(a[i] - a[j])) * math.prod(f3(1 - abs(X[i][k] - X[j][k])) for k in n)

    s = [1 / sum(compute_similarity(i, j) for j in n) for i in n]
    edges = sum(f1(a[i] * a[j]) * f2(D[i, j]) * s[i] * s[j] for i in n for j in n)
    c = (edges + sum(s[i] * f1(a[i] ** 2) for i in n)).sqrt()
    p_a = sum(abs(f6(a_i) - 0.5) for a_i in a) / len(a)
    p_D = sum(abs(f7(d) - 0.5) for d in D.flatten()) / D.numel()
    return f8(p_a + p_D) * torch.stack([(1 - abs(c - i)).relu() for i in range(11)])


def fuse_bilinear(fusion, v, q, words, boxes):
    pairs = [(t, r) for t in range(len(words)) for r in range(len(v))]
    scores = [fusion.score(fusion.word_key(words[t]) * fusion.region_key(v[r])) for t, r in pairs]
    for g, logits in enumerate(torch.stack(scores).T):
        glimpse, weights = fusion.glimpses[g], logits.softmax(dim=0)
        products = (glimpse.word(words[t]) * glimpse.region(v[r]) for t, r in pairs)
        update = glimpse.output(sum(a * x for a, x in zip(weights, products, strict=True)))
        if counting := fusion.counting:
            max_logits = logits.reshape(len(words), len(v)).max(dim=0).values + counting.bias_G1[g]
            update = update + counting.embed[g](compute_count(counting.counter, max_logits, boxes))
        words = words + update / len(fusion.glimpses)
    total = words.sum(dim=0)
    return 0.5 * total / total.square().mean().sqrt()


# Keyed by the layer's class name.
EQUATIONS = {
    "NoRelations": lambda encoder, v, *_: v,
    "OncePerImage": lambda wrapper, *inputs: apply_reference(wrapper.encoder, *inputs),
    "BiLSTMEncoder": encode_bilstm,
    "ImplicitEncoder": encode_implicit,
    "ExplicitEncoder": encode_explicit,
    "ConvolutionEncoder": encode_convolution,
    "TopDownFusion": fuse_top_down,
    "MutanFusion": fuse_mutan,
    "BilinearFusion": fuse_bilinear,
}


def apply_reference(layer, *inputs):
    return EQUATIONS[type(layer).__name__](layer, *inputs)


def compute_regat_logits(model, single_batch):
    q, words = encode_question(model.question, single_batch.tokens_QT[0])
    v, boxes = (
        model.project(single_batch.regions.features_IRF[0]),
        single_batch.regions.boxes_IR4[0],
    )
    v = apply_reference(model.relate, v, q, boxes, single_batch.edges_IRS[0])
    return model.classify(apply_reference(model.fuse, v, q, words, boxes))
