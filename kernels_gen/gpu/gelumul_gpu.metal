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
kernel void gelumul_gpu(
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
    const uint row_32 = workgroup.x;
    const uint v34 = row_32 * v5;
    const uint v35 = v34 * 4u;
    const uint v36 = row_32 * v4;
    const uint v37 = v36 * 4u;
    const uint v38 = v1 + 3u;
    const uint v39 = v38 / 4u;
    const uint column_41 = workgroup.y;
    const uint v42 = column_41 * 128u;
    const uint v43 = lane + v42;
    const uint v44 = v3 - 1u;
    const uint v45 = uint(min(int(v43), int(v44)));
    const uint v46 = int(v43) < int(v3) ? 1u : 0u;
    const uint v47 = v45 * 4u;
    const uint v48 = v35 + v47;
    const float v49 = v46 != 0u ? *(device float*)(y_ + int(v48)) : 0.0f;
    const uint v50 = v37 + v47;
    const float v51 = *(const device float*)(x_ + int(v50));
    const float v52 = v49 * v49;
    const float v53 = fma(v52, 0.071354814f, 1.5957692f);
    const float v54 = v53 * v49;
    const float v55 = v54 * -1.0f;
    const float v56 = v55 < 40.0f ? v55 : 40.0f;
    const float v57 = v56 < -86.0f ? -86.0f : v56;
    const float v58 = 88.0f < v57 ? 88.0f : v57;
    const float v59 = fma(v58, 1.442695f, 1.2582912e+07f);
    const float v60 = v59 - 1.2582912e+07f;
    const float v61 = fma(v60, -0.69314575f, v58);
    const float v62 = fma(v60, -1.4286068e-06f, v61);
    const float v63 = fma(0.0001984127f, v62, 0.0013888889f);
    const float v64 = fma(v63, v62, 0.008333334f);
    const float v65 = fma(v64, v62, 0.041666668f);
    const float v66 = fma(v65, v62, 0.16666667f);
    const float v67 = fma(v66, v62, 0.5f);
    const float v68 = fma(v67, v62, 1.0f);
    const float v69 = fma(v68, v62, 1.0f);
    const uint v70 = as_type<uint>(v59);
    const uint v71 = v70 + 127u;
    const uint v72 = v71 << 23u;
    const float v73 = as_type<float>(v72);
    const float v74 = v69 * v73;
    const float v75 = v74 + 1.0f;
    const float v76 = precise::divide(v49, v75);
    const float v77 = v76 * v51;
    if (v46 != 0u) *(device float*)(y_ + int(v48)) = v77;
}
