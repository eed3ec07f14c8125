"""The commands of each family, by their low 16 bits.

A command either starts an operation or sets a register. Bit 14 announces a second word.
Sizes whose names end in `_m1` are stored minus one.
"""

from armsdk.spec.npu import Family

TWO_WORDS = 1 << 14


def _consecutive(first: int, names: str, prefix: str = "") -> dict[int, str]:
    return {first + index: prefix + name for index, name in enumerate(names.split())}


def _feature_map(prefix: str, first: int) -> dict[int, str]:
    addressing = "base0 base1 base2 base3 stride_x stride_y stride_c"
    return {
        **_consecutive(0x10A + first, "width0_m1 height0_m1 height1_m1", prefix),
        0x10F + first: prefix + "region",
        **_consecutive(TWO_WORDS + first, addressing, prefix),
    }


_OPERATIONS = {
    **_consecutive(0x00, "stop irq convolution depthwise"),
    **_consecutive(0x05, "pooling elementwise"),
    **_consecutive(0x10, "dma dma_wait kernel_wait pmu_mask"),
}
_U85_OPERATIONS = {**_OPERATIONS, 0x07: "resize", TWO_WORDS + 0x100: "branch"}

_REGISTERS = {
    **_feature_map("ifm_", 0x00),
    **_feature_map("ofm_", 0x10),
    **_feature_map("ifm2_", 0x80),
    **_consecutive(0x100, "pad_top pad_left pad_right pad_bottom ifm_depth_m1 ifm_precision"),
    0x107: "ifm_upscale",
    0x109: "ifm_zero_point",
    **_consecutive(0x111, "width_m1 height_m1 depth_m1 precision", "ofm_"),
    **_consecutive(0x115, "width_m1 height_m1 depth_m1", "block_"),
    0x118: "ofm_zero_point",
    **_consecutive(0x120, "width_m1 height_m1 stride", "kernel_"),
    **_consecutive(0x124, "acc_format activation activation_min activation_max"),
    **_consecutive(0x128, "weight_region scale_region"),
    0x12F: "block_dependency",
    **_consecutive(0x130, "src_region dst_region size0 size1", "dma_"),
    0x180: "ifm2_broadcast",
    0x185: "ifm2_precision",
    0x189: "ifm2_zero_point",
    **_consecutive(TWO_WORDS + 0x20, "weight0_base weight0_length scale0_base scale0_length"),
    TWO_WORDS + 0x24: "ofm_scale",
    **_consecutive(TWO_WORDS + 0x30, "src dst length", "dma_"),
    **_consecutive(TWO_WORDS + 0x90, "weight1_base weight1_length"),
}
_U55_REGISTERS = {
    **_REGISTERS,
    0x10D: "ifm_buffer_end",
    0x123: "parallel_mode",
    0x12D: "accumulator_start",
    0x181: "ifm2_scalar",
    0x18D: "ifm2_buffer_start",
    **_consecutive(TWO_WORDS + 0x25, "opa_scale opb_scale"),
    **_consecutive(TWO_WORDS + 0x33, "skip0 skip1", "dma_"),
    **_consecutive(TWO_WORDS + 0x92, "scale1_base scale1_length"),
}
_U85_REGISTERS = {
    **_REGISTERS,
    0x108: "ifm_broadcast",
    **_consecutive(0x12A, "x_scale_m1 y_scale_m1 x_offset y_offset", "resize_"),
    0x12E: "weight_format",
    0x134: "dma_index_region",
    **_consecutive(TWO_WORDS + 0x25, "ifm_scale ifm2_scale scalar"),
    **_consecutive(TWO_WORDS + 0x33, "src_stride0 src_stride1 dst_stride0 dst_stride1", "dma_"),
    **_consecutive(TWO_WORDS + 0x37, "index index_max index_skip1", "dma_"),
    **_consecutive(TWO_WORDS + 0x92, "weight2_base weight2_length weight3_base weight3_length"),
    **_consecutive(TWO_WORDS + 0x96, "x_step y_step", "resize_"),
}

OPERATIONS = {Family.U55: _OPERATIONS, Family.U65: _OPERATIONS, Family.U85: _U85_OPERATIONS}
REGISTERS = {Family.U55: _U55_REGISTERS, Family.U65: _U55_REGISTERS, Family.U85: _U85_REGISTERS}
