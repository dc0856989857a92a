#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint chunks_;
    uint y_stride_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void silu_gpu(
    device uchar* y_ [[buffer(0)]],
    constant Params& params [[buffer(1)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.rows_;
    const uint v1 = params.chunks_;
    const uint v3 = v1 * 32u;
    const uint v4 = params.y_stride_;
    const uint row_29 = workgroup.x;
    const uint v31 = row_29 * v4;
    const uint v32 = v31 * 4u;
    const uint v33 = v1 + 3u;
    const uint v34 = v33 / 4u;
    const uint column_36 = workgroup.y;
    const uint v37 = column_36 * 128u;
    const uint v38 = lane + v37;
    const uint v39 = v3 - 1u;
    const uint v40 = uint(min(int(v38), int(v39)));
    const uint v41 = int(v38) < int(v3) ? 1u : 0u;
    const uint v42 = v40 * 4u;
    const uint v43 = v32 + v42;
    const float v44 = v41 != 0u ? *(device float*)(y_ + int(v43)) : 0.0f;
    const float v45 = v44 * -1.0f;
    const float v46 = v45 < 40.0f ? v45 : 40.0f;
    const float v47 = v46 < -86.0f ? -86.0f : v46;
    const float v48 = 88.0f < v47 ? 88.0f : v47;
    const float v49 = fma(v48, 1.442695f, 1.2582912e+07f);
    const float v50 = v49 - 1.2582912e+07f;
    const float v51 = fma(v50, -0.69314575f, v48);
    const float v52 = fma(v50, -1.4286068e-06f, v51);
    const float v53 = fma(0.0001984127f, v52, 0.0013888889f);
    const float v54 = fma(v53, v52, 0.008333334f);
    const float v55 = fma(v54, v52, 0.041666668f);
    const float v56 = fma(v55, v52, 0.16666667f);
    const float v57 = fma(v56, v52, 0.5f);
    const float v58 = fma(v57, v52, 1.0f);
    const float v59 = fma(v58, v52, 1.0f);
    const uint v60 = as_type<uint>(v49);
    const uint v61 = v60 + 127u;
    const uint v62 = v61 << 23u;
    const float v63 = as_type<float>(v62);
    const float v64 = v59 * v63;
    const float v65 = v64 + 1.0f;
    const float v66 = precise::divide(v44, v65);
    if (v41 != 0u) *(device float*)(y_ + int(v43)) = v66;
}
