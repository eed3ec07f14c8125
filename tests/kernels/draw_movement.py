"""Random calls to operators that move, fill or index."""

import torch

from tests.kernels.cases import ANY, NUMBERS


def on(generate, least=1, most=4, dtypes=ANY):
    """Draw a tensor first, and the other arguments from it."""

    def with_input(d):
        x = d.array(dtypes, d.shape(least, most))
        return x, *generate(d, x)

    return with_input


def resized(x, axis, length):
    shape = list(x.shape)
    shape[axis] = length
    return tuple(shape)


def cast(*rest):
    def generate(d):
        x = d.array(ANY, extremes=False)
        return {"arguments": (x, *rest), "outputs": [d.array(ANY, x.shape)]}

    return generate


def fill(arguments):
    def generate(d):
        x = d.array(ANY)
        return {"arguments": arguments(d, x), "outputs": [x]}

    return generate


def scalar_tensor(d):
    x = d.array(ANY, ())
    return {"arguments": (d.scalar(x),), "outputs": [x]}


def eye(count):
    def generate(d):
        sizes = d.sizes(count, 1, 5)
        return {"arguments": sizes, "outputs": [d.array(ANY, (sizes[0], sizes[-1]))]}

    return generate


def expand(d):
    shape = d.shape()
    return d.array(ANY, d.narrower(shape)), shape, False


def bounds(d, x):
    return d.axis(x), d.maybe(d.randint(-6, 3)), d.choice([None, -1, 4, 2**63 - 1]), d.randint(1, 3)


def slice_scatter(d, x):
    axis, *limits = bounds(d, x)
    length = len(range(x.shape[axis])[slice(*limits)])
    return d.like(x, resized(x, axis, length)), axis, *limits


def position(d, x):
    axis = d.axis(x)
    return axis, d.randrange(-x.shape[axis], x.shape[axis])


def select_scatter(d, x):
    axis, index = position(d, x)
    return d.like(x, x.take(index, axis).shape), axis, index


def narrow(d, x):
    axis, start = position(d, x)
    return axis, start, d.randint(1, x.shape[axis] - start % x.shape[axis])


def split_sizes(d, x):
    axis = d.axis(x)
    first = d.randint(0, x.shape[axis])
    return (first, x.shape[axis] - first), axis


def concatenate(d):
    x = d.array(ANY, d.shape(1))
    axis = d.axis(x)
    dtypes = [x.dtype] if d.flag() else ANY
    return [x, *(d.array(dtypes, resized(x, axis, d.randint(0, 3))) for _ in range(2))], axis


def stack(d):
    x = d.array(ANY)
    return [x, d.like(x)], d.randint(-x.ndim - 1, x.ndim)


def roll(d):
    x = d.array(ANY, d.shape(1))
    if d.random() < 0.2:
        return {"arguments": (x, (d.randint(-9, 9),), ()), "any_order": False}
    axes = d.axes(x)
    return x, d.sizes(len(axes), -7, 7), axes


def unfold(d, x):
    axis = d.axis(x)
    return axis, d.randint(1, x.shape[axis]), d.randint(1, 3)


def strided(d):
    arguments = d.array(ANY, (6, 7)), d.sizes(3, 1, 3), d.sizes(3, 0, 6), d.maybe(d.randint(0, 5))
    return {"arguments": arguments, "any_order": False}


def pixels(unshuffle):
    def generate(d):
        factor, (channels, height, width) = d.randint(1, 3), d.sizes(3, 1, 3)
        wide, deep = (
            (channels, height * factor, width * factor),
            (channels * factor**2, height, width),
        )
        return d.array(ANY, d.shape(0, 2) + (wide if unshuffle else deep)), factor

    return generate


def pad_constant(d):
    x = d.array(ANY, d.sizes(d.randint(1, 4), 3, 5))
    return x, d.sizes(2 * d.randint(1, x.ndim), -1, 3), d.scalar(x)


def pad_edges(rank, widest):
    return lambda d: (
        d.array(NUMBERS, d.shape(1, 2) + d.sizes(rank, 3, 5)),
        d.sizes(2 * rank, -1, widest),
    )


def index_list(d, x, unique=False):
    shape = d.shape(0, 2)
    chosen = d.sample(range(x.ndim), d.randint(1, x.ndim))
    indices = [None] * (max(chosen) + 1)
    for axis in chosen:
        length = x.shape[axis]
        indices[axis] = d.indices(() if unique else d.narrower(shape), length, -length)
    if unique:  # PyTorch does not say which of two writes to one place wins.
        indices[chosen[0]] = d.numpy.permutation(x.shape[chosen[0]])[: d.randint(1, 3)]
    return indices


def index_put(d):
    x = d.array(ANY, d.shape(1), extremes=False)
    if d.random() < 0.2:
        mask = d.array(["bool"], x.shape[: d.randint(1, x.ndim)])
        return x, [mask], d.like(x, ()), False
    accumulate = d.flag()
    indices = index_list(d, x, unique=not accumulate or x.dtype.kind == "f")
    picked = torch.ops.aten.index(
        torch.empty(x.shape), [None if i is None else torch.from_numpy(i) for i in indices]
    )
    return x, indices, d.like(x, d.narrower(tuple(picked.shape))), accumulate


def gather(d, x):
    axis = d.axis(x)
    shape = [d.randint(1, length) for length in x.shape]
    shape[axis] = d.randint(1, 6)
    return axis, d.indices(shape, x.shape[axis])


def scatter(source):
    def generate(d, x):
        axis, index = gather(d, x)
        if source == "value":
            return axis, index, d.scalar(x)
        values = d.like(x, tuple(n + d.flag() for n in index.shape), extremes=False)
        # Whole numbers keep a sum exact, in whatever precision and order it is taken.
        return axis, index, values.round() if x.dtype.kind == "f" else values

    return generate


def scatter_add(d):
    x = d.array(ANY, d.shape(1), extremes=False)
    x = x.round() if x.dtype.kind == "f" else x
    return x, *scatter("tensor")(d, x)


def index_select(d, x):
    axis = d.axis(x)
    return axis, d.indices(d.shape(0, 1), x.shape[axis]).astype(d.choice(["int32", "int64"]))


GENERATORS = {
    "_to_copy.out": cast(False, None),
    "dim_order_ops::_to_dim_order_copy.out": cast(False, None),
    "dim_order_ops::_clone_dim_order.out": fill(lambda d, x: (x, False, None)),
    "alias_copy.out detach_copy.out lift_fresh_copy.out squeeze_copy.out": on(lambda d, x: (), 0),
    "clone.out": on(lambda d, x: (None,), 0),
    "copy.out": on(lambda d, x: (d.array(ANY, d.narrower(x.shape), extremes=False), False), 0),
    "expand_copy.out": expand,
    "fill.Scalar_out": on(lambda d, x: (d.scalar(x),), 0),
    "fill.Tensor_out": on(lambda d, x: (d.like(x, ()),), 0),
    "full.out": fill(lambda d, x: (x.shape, d.scalar(x))),
    "full_like.out": fill(lambda d, x: (x, d.scalar(x), None)),
    "zeros.out ones.out": fill(lambda d, x: (x.shape,)),
    "zeros_like.out ones_like.out": fill(lambda d, x: (x, None)),
    "empty.out dim_order_ops::_empty_dim_order.out": fill(lambda d, x: (x.shape, None)),
    "eye.out": eye(1),
    "eye.m_out": eye(2),
    "scalar_tensor.out": scalar_tensor,
    "view_copy.out": on(lambda d, x: (d.choice([x.shape[::-1], (-1,), (x.shape[-1], -1)]),)),
    "squeeze_copy.dim_out unsqueeze_copy.out unbind_copy.int_out": on(lambda d, x: (d.axis(x),)),
    "squeeze_copy.dims_out flip.out": on(lambda d, x: (d.axes(x),)),
    "permute_copy.out": on(lambda d, x: (d.sample(range(-x.ndim, 0), x.ndim),), 0, 5),
    "transpose_copy.int_out": on(lambda d, x: (d.axis(x), d.axis(x)), 0),
    "t_copy.out": on(lambda d, x: (), 0, 2),
    "slice_copy.Tensor_out": on(bounds),
    "slice_scatter.out": on(slice_scatter),
    "select_copy.int_out": on(position),
    "select_scatter.out": on(select_scatter),
    "narrow_copy.out": on(narrow),
    "split_copy.Tensor_out": on(lambda d, x: (d.randint(1, 3), d.axis(x))),
    "split_with_sizes_copy.out": on(split_sizes),
    "cat.out": concatenate,
    "stack.out": stack,
    "roll.out": roll,
    "repeat.out": on(lambda d, x: (d.sizes(x.ndim + d.flag(), 1, 3),), 0, 3),
    "diagonal_copy.out": on(lambda d, x: (d.randint(-2, 2), *d.sample(range(x.ndim), 2)), 2),
    "unfold_copy.out": on(unfold),
    "as_strided_copy.out": strided,
    "pixel_shuffle.out": pixels(unshuffle=False),
    "pixel_unshuffle.out": pixels(unshuffle=True),
    "constant_pad_nd.out": pad_constant,
    **{f"reflection_pad{rank}d.out": pad_edges(rank, 2) for rank in (1, 2, 3)},
    **{f"replication_pad{rank}d.out": pad_edges(rank, 6) for rank in (1, 2, 3)},
    "embedding.out": on(lambda d, x: (d.indices(d.shape(0, 2), len(x)), -1, False, False), 2, 2),
    "index_select.out": on(index_select),
    "index.Tensor_out": on(lambda d, x: (index_list(d, x),)),
    "index_put.out": index_put,
    "gather.out": on(lambda d, x: (*gather(d, x), False)),
    "scatter.src_out": on(scatter("tensor")),
    "scatter.value_out": on(scatter("value"), dtypes=[t for t in ANY if t != "float16"]),
    "scatter_add.out": scatter_add,
}
