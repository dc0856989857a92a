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
kernel void gaterows_gpu(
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
    const uint v32 = v1 + 3u;
    const uint v33 = v32 / 4u;
    const uint v35 = v3 - 1u;
    const uint row_37 = workgroup.x;
    const uint v38 = row_37 * v5;
    const uint v39 = v38 * 4u;
    const uint v40 = row_37 * v4;
    const uint v41 = v40 * 4u;
    const float v42 = *(const device float*)(x_ + int(v41));
    const float v43 = v42 * -1.0f;
    const float v44 = v43 < 40.0f ? v43 : 40.0f;
    const float v45 = v44 < -86.0f ? -86.0f : v44;
    const float v46 = 88.0f < v45 ? 88.0f : v45;
    const float v47 = fma(v46, 1.442695f, 1.2582912e+07f);
    const float v48 = v47 - 1.2582912e+07f;
    const float v49 = fma(v48, -0.69314575f, v46);
    const float v50 = fma(v48, -1.4286068e-06f, v49);
    const float v51 = fma(0.0001984127f, v50, 0.0013888889f);
    const float v52 = fma(v51, v50, 0.008333334f);
    const float v53 = fma(v52, v50, 0.041666668f);
    const float v54 = fma(v53, v50, 0.16666667f);
    const float v55 = fma(v54, v50, 0.5f);
    const float v56 = fma(v55, v50, 1.0f);
    const float v57 = fma(v56, v50, 1.0f);
    const uint v58 = as_type<uint>(v47);
    const uint v59 = v58 + 127u;
    const uint v60 = v59 << 23u;
    const float v61 = as_type<float>(v60);
    const float v62 = v57 * v61;
    const float v63 = v62 + 1.0f;
    const uint v64 = as_type<uint>(v42);
    const uint v65 = v64 & 0x7fffffffu;
    const uint column_67 = workgroup.y;
    const uint v68 = column_67 * 128u;
    const uint v69 = lane + v68;
    const uint v70 = uint(min(int(v69), int(v35)));
    const uint v71 = int(v69) < int(v3) ? 1u : 0u;
    const uint v72 = v70 * 4u;
    const uint v73 = v39 + v72;
    const float v74 = v71 != 0u ? *(device float*)(y_ + int(v73)) : 0.0f;
    const float v75 = precise::divide(v74, v63);
    const float v76 = v65 < 0x7f800000u ? v75 : as_type<float>(0x7fc00000u);
    if (v71 != 0u) *(device float*)(y_ + int(v73)) = v76;
}
