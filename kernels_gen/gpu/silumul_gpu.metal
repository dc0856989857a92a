#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint chunks_;
    uint x_stride_;
    uint y_stride_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void silumul_gpu(
    const device uchar* x_ [[buffer(0)]],
    device uchar* y_ [[buffer(1)]],
    constant Params& params [[buffer(2)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.rows_;
    const uint v1 = params.chunks_;
    const uint v3 = v1 * 32u;
    const uint v4 = params.x_stride_;
    const uint v5 = params.y_stride_;
    const uint row_30 = workgroup.x;
    const uint v32 = row_30 * v5;
    const uint v33 = v32 * 4u;
    const uint v34 = row_30 * v4;
    const uint v35 = v34 * 4u;
    const uint v36 = v1 + 3u;
    const uint v37 = v36 / 4u;
    const uint column_39 = workgroup.y;
    const uint v40 = column_39 * 128u;
    const uint v41 = lane + v40;
    const uint v42 = v3 - 1u;
    const uint v43 = uint(min(int(v41), int(v42)));
    const uint v44 = int(v41) < int(v3) ? 1u : 0u;
    const uint v45 = v43 * 4u;
    const uint v46 = v33 + v45;
    const float v47 = v44 != 0u ? *(device float*)(y_ + int(v46)) : 0.0f;
    const uint v48 = v35 + v45;
    const float v49 = *(const device float*)(x_ + int(v48));
    const float v50 = v47 * -1.0f;
    const float v51 = v50 < 40.0f ? v50 : 40.0f;
    const float v52 = v51 < -86.0f ? -86.0f : v51;
    const float v53 = 88.0f < v52 ? 88.0f : v52;
    const float v54 = fma(v53, 1.442695f, 1.2582912e+07f);
    const float v55 = v54 - 1.2582912e+07f;
    const float v56 = fma(v55, -0.69314575f, v53);
    const float v57 = fma(v55, -1.4286068e-06f, v56);
    const float v58 = fma(0.0001984127f, v57, 0.0013888889f);
    const float v59 = fma(v58, v57, 0.008333334f);
    const float v60 = fma(v59, v57, 0.041666668f);
    const float v61 = fma(v60, v57, 0.16666667f);
    const float v62 = fma(v61, v57, 0.5f);
    const float v63 = fma(v62, v57, 1.0f);
    const float v64 = fma(v63, v57, 1.0f);
    const uint v65 = as_type<uint>(v54);
    const uint v66 = v65 + 127u;
    const uint v67 = v66 << 23u;
    const float v68 = as_type<float>(v67);
    const float v69 = v64 * v68;
    const float v70 = v69 + 1.0f;
    const float v71 = precise::divide(v47, v70);
    const float v72 = v71 * v49;
    if (v44 != 0u) *(device float*)(y_ + int(v46)) = v72;
}
