"""Down-weights questions that repeat an answer about one image, which invite memorization.

N questions, A answers, P distinct (image, answer) pairs, X entries of the target lists.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

COMMON_IMAGE_FRACTION = 0.25  # answers given for more of the images, such as "yes", keep weight 1


def weight_repeated_answers(examples: pa.Table, exponent: float) -> pa.Table:
    """Scale each question's targets, and so its softmax loss, by repeat_count ** -exponent.

    A question counts under its highest-scoring answer. The scaled weights have a mean of 1.
    """
    scores = examples["target_scores"].combine_chunks()
    rows_X, scores_X = pc.list_parent_indices(scores).to_numpy(), scores.flatten().to_numpy()
    order_X = np.lexsort((-scores_X, rows_X))
    rows_N, first_N, inverse_X = np.unique(rows_X, return_index=True, return_inverse=True)
    answer_N = pc.list_flatten(examples["target_answers"]).to_numpy()[order_X[first_N]]
    images = examples["image_id"].combine_chunks().dictionary_encode()
    pairs_N2 = np.stack([answer_N, images.indices.to_numpy()[rows_N]], axis=1)
    pairs_P2, pair_N, counts_P = np.unique(
        pairs_N2, axis=0, return_inverse=True, return_counts=True
    )
    image_counts_A = np.bincount(pairs_P2[:, 0])
    is_rare_N = image_counts_A[answer_N] <= COMMON_IMAGE_FRACTION * len(images.dictionary)
    if not is_rare_N.any():
        return examples
    weights_N = counts_P[pair_N].astype(float) ** -exponent
    weights_N = np.where(is_rare_N, weights_N / weights_N[is_rare_N].mean(), 1)
    offsets = pc.subtract(scores.offsets, scores.offsets[0])
    weighted = pa.ListArray.from_arrays(offsets, (scores_X * weights_N[inverse_X]).astype("f4"))
    return examples.drop_columns("target_scores").append_column("target_scores", weighted)
