"""Random calls to reductions, norms, matrix products, convolution, pooling and resizing."""

import math

import numpy as np

from tests.kernels.cases import ANY, INTEGERS, NUMBERS, REALS
from tests.kernels.draw_movement import on


def top_k(d, x):
    axis = d.axis(x)
    return d.randint(1, x.shape[axis]), axis, d.flag(), True


def variance(corrections):
    def generate(d):
        x = d.array(REALS, d.sizes(d.randint(1, 4), 3, 4), extremes=False)
        return x, d.maybe(d.axes(x)), d.choice(corrections), d.flag()

    return generate


def layer_norm(d):
    x = d.finite(*d.shape(0, 3), d.randint(2, 9))
    shape = x.shape[d.randrange(x.ndim) :]
    return x, shape, d.maybe(d.finite(*shape)), d.maybe(d.finite(*shape)), 1e-5


def affine(d, channels):
    return d.maybe(d.finite(channels)), d.maybe(d.finite(channels))


def group_norm(d):
    batches, groups, spatial = d.randint(1, 2), d.randint(1, 3), d.shape(0, 3)
    channels = groups * d.randint(2, 3)
    x = d.finite(batches, channels, *spatial)
    return x, *affine(d, channels), batches, channels, math.prod(spatial), groups, 1e-5


def batch_norm(d):
    x = d.finite(*d.shape(2))
    channels = x.shape[1]
    return x, *affine(d, channels), d.finite(channels), abs(d.finite(channels)), 0.1, 1e-3


def instance_norm(d):
    x = d.finite(*d.shape(2, 3), d.randint(2, 5))
    return x, *affine(d, x.shape[1]), True, 0.1, 1e-3


def product(batched, biased):
    def generate(d):
        batch, (rows, columns), depth = d.shape(batched, batched), d.shape(2, 2), d.randint(0, 9)
        dtypes = ["float32"] * 8 + ["float64", *INTEGERS]
        left = d.array(dtypes, (*batch, rows, depth), extremes=False)
        right = d.like(left, (*batch, depth, columns), extremes=False)
        if not biased:
            return left, right
        bias = d.like(left, d.narrower((*batch, rows, columns)))
        return bias, left, right, d.choice([0, 1, d.scalar(left)]), d.scalar(left)

    return generate


def convolution(d):
    rank, groups, transposed = d.randint(1, 3), d.randint(1, 3), d.flag()
    inner, outer = d.sizes(2, 1, 3)
    taps, steps, dilation = d.sizes(rank, 1, 3), d.sizes(rank, 1, 3), d.sizes(rank, 1, 2)
    x = d.finite(d.randint(1, 2), groups * inner, *d.sizes(rank, 5, 9 - rank))
    if transposed and rank == 3:
        x = np.ascontiguousarray(x[:1, :, :, :, :5])
    weight = d.finite(*((groups * inner, outer) if transposed else (groups * outer, inner)), *taps)
    extra = tuple(d.randrange(step) * transposed for step in steps)
    bias = d.maybe(d.finite(groups * outer))
    return x, weight, bias, steps, d.sizes(rank, 0, 2), dilation, transposed, extra, groups


def pool(rank, dtypes, options):
    def generate(d):
        x = d.array(dtypes, d.shape(1, 2) + d.sizes(rank, 5, 9 - rank))
        taps = d.sizes(d.choice([1, rank]), 1, 3)
        padding = tuple(d.randint(0, size // 2) for size in taps)
        return x, taps, d.choice([(), d.sizes(rank, 1, 3)]), padding, *options(d, rank)

    return generate


def max_options(d, rank):
    return d.sizes(rank, 1, 2), d.flag()


def average_options(d, _rank):
    return d.flag(), d.flag(), d.choice([None, None, 5])


def adaptive_pool(rank):
    return lambda d: (d.finite(*d.shape(1, 2), *d.sizes(rank, 1, 8)), d.sizes(rank, 1, 6))


def resize(d):
    x = d.finite(*d.sizes(2, 1, 3), *d.sizes(2, 2, 9))
    if d.flag():
        return x, d.sizes(2, 1, 14), None
    return x, None, tuple(d.choice([0.5, 0.7, 1.0, 1.1, 1.5, 2.0, 2.1, 3.0]) for _ in range(2))


def resize_bilinear(d):
    x, size, factors = resize(d)
    return x, size, d.flag(), factors


def grid_sample(d):
    x = d.finite(*d.shape(4))
    grid = d.numpy.uniform(-1, 1, (len(x), *d.shape(2, 2), 2)) * d.choice([1, 4])
    return x, grid.astype("float32"), d.randrange(2), d.randrange(3), d.flag()


GENERATORS = {
    "sum.IntList_out": on(lambda d, x: (d.maybe(d.axes(x)), d.flag(), None), 0),
    "mean.out": on(lambda d, x: (d.maybe(d.axes(x)), d.flag(), None), 0, dtypes=REALS),
    "sum.out prod.out": on(lambda d, x: (None,), 0, 2),
    "mean.dtype_out": on(lambda d, x: (None,), 0, dtypes=REALS),
    "prod.int_out": on(lambda d, x: (d.axis(x), d.flag(), None), 0),
    "amax.out amin.out": on(lambda d, x: (d.choice([(), d.axes(x)]), d.flag()), 0),
    "max.unary_out min.unary_out any.all_out all.all_out": on(lambda d, x: (), 0),
    "any.out all.out max.dim_max min.dim_min": on(lambda d, x: (d.axis(x), d.flag()), 0),
    "any.dims_out all.dims_out": on(lambda d, x: (d.choice([None, (), d.axes(x)]), d.flag())),
    "argmax.out argmin.out": on(lambda d, x: (d.maybe(d.axis(x)), d.flag()), 0, dtypes=NUMBERS),
    "cumsum.out cumprod.out": on(lambda d, x: (d.axis(x), None), 0),
    "_softmax.out _log_softmax.out": on(lambda d, x: (d.axis(x), False), 0, dtypes=REALS),
    "var.out std.out": variance([True, False]),
    "var.correction_out std.correction_out var_mean.correction_out": variance([None, 0, 1, 1.5]),
    "topk.values": on(top_k, dtypes=NUMBERS),
    "sort.values": on(lambda d, x: (d.axis(x), d.flag()), 0, dtypes=ANY),
    "sort.values_stable": on(lambda d, x: (True, d.axis(x), d.flag())),
    "native_layer_norm.out": layer_norm,
    "native_group_norm.out": group_norm,
    "_native_batch_norm_legit_no_training.out": batch_norm,
    "_native_batch_norm_legit.no_stats_out": instance_norm,
    "mm.out": product(batched=0, biased=False),
    "bmm.out": product(batched=1, biased=False),
    "addmm.out": product(batched=0, biased=True),
    "baddbmm.out": product(batched=1, biased=True),
    "convolution.out": convolution,
    **{f"max_pool{n}d_with_indices.out": pool(n, NUMBERS, max_options) for n in (2, 3)},
    **{f"avg_pool{n}d.out": pool(n, ["float32"], average_options) for n in (2, 3)},
    **{f"_adaptive_avg_pool{n}d.out": adaptive_pool(n) for n in (2, 3)},
    **{f"adaptive_max_pool{n}d.out": adaptive_pool(n) for n in (2, 3)},
    "grid_sampler_2d.out": grid_sample,
    "upsample_nearest2d.vec_out": resize,
    "upsample_bilinear2d.vec_out": resize_bilinear,
}
