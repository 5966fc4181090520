"""HAN's equations for one question, as loops. Every sampled walk has a row of its own."""

import torch
from torch.nn import functional

from relvqa.models.han.coattention import MFB_FACTORS, ROOT_EPSILON


def pass_messages(layer, x, edges):
    """Equation 3."""
    a = x.new_zeros(len(x), len(x))
    for source, target in edges:
        a[source, target] = 1
    z_in = (a.T / a.T.sum(1, keepdim=True).clamp(min=1) @ layer.inward(x) + layer.inward(x)).relu()
    z_out = (a / a.sum(1, keepdim=True).clamp(min=1) @ layer.outward(x) + layer.outward(x)).relu()
    return layer.norm(x + layer.merge(z_in * z_out).relu())


def compute_hyperedges(encoder, embeddings, graph):
    """Equation 1."""
    x = encoder.project(embeddings[graph.symbols_GN[0], : encoder.project.in_features])
    if encoder.pass_messages:
        x = pass_messages(encoder.pass_messages, x, graph.edges_3L[1:].T)
    sampled_walks = graph.walks_GMK[0].repeat_interleave(graph.counts_GM[0].long(), dim=0)
    return torch.stack([x[walk[walk >= 0]].mean(dim=0) for walk in sampled_walks])


def compute_coattention(branch, y_q, y_i, operator):
    """Equations 2 and 4, or 5."""
    keys_q, values_q = branch.question(y_q).chunk(2, dim=1)
    keys_i, values_i = branch.image(y_i).chunk(2, dim=1)
    glimpses, total = [], 0
    for index, w in enumerate(branch.glimpses_GD):
        logits = torch.stack([w @ (q * i) for q in keys_q for i in keys_i])
        a = logits.softmax(dim=0).view(len(y_q), len(y_i))
        if operator == "ban":
            glimpses.append((values_q.T @ a @ values_i).diagonal())
        elif operator == "ban_residual":
            joint = ((values_q + total).T @ a @ values_i).diagonal()
            total = total + branch.operator.outputs[index](joint)
        else:
            q, i = a.sum(dim=1) @ values_q, a.sum(dim=0) @ values_i
            product = branch.operator.asked(q) * branch.operator.seen(i)
            glimpses.append(product.view(-1, MFB_FACTORS).sum(dim=1))
    if operator == "ban_residual":
        return total
    z = torch.cat(glimpses)
    if operator == "mfb":
        z = functional.normalize(z / (z.abs() + ROOT_EPSILON).sqrt(), dim=0) * len(z) ** 0.5
    return z


def compute_han_logits(model, single_batch, settings):
    embeddings, parse, scene = single_batch.symbols
    y_q = compute_hyperedges(model.question, embeddings, parse)
    images = (
        [compute_hyperedges(model.scene, embeddings, scene)] if settings.inputs != "image" else []
    )
    if settings.inputs != "symbols":
        images.append(model.regions(single_batch.regions.features_IRF[0]))
    z = [
        compute_coattention(branch, y_q, y_i, settings.operator)
        for branch, y_i in zip(model.joint.branches, images, strict=True)
    ]
    if len(z) == 1 or settings.merge == "concatenate":
        return model.classify(torch.cat(z))
    z_s, z_v = (branch_output[None] for branch_output in z)
    for block in model.joint.merge.blocks:
        z_s = z_s + block.symbols(z_s) * block.image(z_v)
    return model.classify(z_s[0])
