"""The convolutions of `rocket`, as MiniROCKET has them (Dempster, Schmidt and Webb, 2021).

A kernel has nine taps: three weigh 2 and six weigh -1, which gives 84 kernels. Its output is three
times the sum of its three heavy taps, less the sum of all nine. A series is (channels, length), and
is padded with zeros. A filter is one kernel at one dilation, summed over some of the channels.
"""

from itertools import combinations

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

TAPS = 9
KERNELS = np.array([*combinations(range(TAPS), 3)])


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def shifted(series: Floats, dilation: int) -> Floats:
    """What each tap sees, and then their sum: (channels, taps + 1, length)."""
    channels, length = series.shape
    taps = np.zeros((channels, TAPS + 1, length), np.float32)
    for channel in range(channels):
        for tap in range(TAPS):
            shift = (tap - TAPS // 2) * dilation
            for time in range(max(0, -shift), min(length, length - shift)):
                taps[channel, tap, time] = series[channel, time + shift]
                taps[channel, TAPS, time] += series[channel, time + shift]
    return taps


@numba.njit(cache=True, fastmath=True)  # type: ignore[untyped-decorator]
def convolved(taps: Floats, kernel: int, channels: NDArray[np.bool_], out: Floats) -> None:
    first, second, third = KERNELS[kernel]
    out[:] = 0
    for channel in range(len(channels)):
        if channels[channel]:
            own = taps[channel]
            for time in range(len(out)):
                heavy = own[first, time] + own[second, time] + own[third, time]
                out[time] += np.float32(3) * heavy - own[TAPS, time]


@numba.njit(cache=True, fastmath=True)  # type: ignore[untyped-decorator]
def pooled(
    series: Floats, dilations: NDArray[np.int64], channels: NDArray[np.bool_], biases: Floats
) -> Floats:
    """For each filter and bias, the share of outputs above it.

    `channels` is (dilations, kernels, channels), and `biases` is (dilations, kernels, biases).
    """
    length = series.shape[1]
    shares, whole = np.empty_like(biases), np.empty(length, np.float32)
    for row, dilation in enumerate(dilations):
        taps, reach = shifted(series, dilation), TAPS // 2 * dilation
        for kernel in range(len(KERNELS)):
            convolved(taps, kernel, channels[row, kernel], whole)
            # Every other filter leaves out the ends, where its taps are on the padding.
            edge = reach if (row + kernel) % 2 and 2 * reach < length else 0
            out = whole[edge : length - edge]
            for column, bias in enumerate(biases[row, kernel]):
                above = np.float32(0)
                for time in range(len(out)):
                    above += np.float32(out[time] > bias)
                shares[row, kernel, column] = above / len(out)
    return shares
