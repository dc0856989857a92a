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
kernel void erfgelumul_gpu(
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
    const float v12 = 0.0f + 0.5307027f;
    const uint row_39 = workgroup.x;
    const uint v41 = row_39 * v5;
    const uint v42 = v41 * 4u;
    const uint v43 = row_39 * v4;
    const uint v44 = v43 * 4u;
    const uint v45 = v1 + 3u;
    const uint v46 = v45 / 4u;
    const uint column_48 = workgroup.y;
    const uint v49 = column_48 * 128u;
    const uint v50 = lane + v49;
    const uint v51 = v3 - 1u;
    const uint v52 = uint(min(int(v50), int(v51)));
    const uint v53 = int(v50) < int(v3) ? 1u : 0u;
    const uint v54 = v52 * 4u;
    const uint v55 = v42 + v54;
    const float v56 = v53 != 0u ? *(device float*)(y_ + int(v55)) : 0.0f;
    const uint v57 = v44 + v54;
    const float v58 = *(const device float*)(x_ + int(v57));
    const uint v59 = as_type<uint>(v56);
    const uint v60 = v59 & 0x7fffffffu;
    const float v61 = as_type<float>(v60);
    const float v62 = fma(v61, 0.2316419f, 1.0f);
    const float v63 = precise::divide(1.0f, v62);
    const float v64 = v12 * v63;
    const float v65 = v64 + -0.72657603f;
    const float v66 = v65 * v63;
    const float v67 = v66 + 0.7107069f;
    const float v68 = v67 * v63;
    const float v69 = v68 + -0.14224836f;
    const float v70 = v69 * v63;
    const float v71 = v70 + 0.1274148f;
    const float v72 = v71 * v63;
    const float v73 = v56 * v56;
    const float v74 = v73 < 80.0f ? v73 : 80.0f;
    const float v75 = v74 * -0.5f;
    const float v76 = v75 < -86.0f ? -86.0f : v75;
    const float v77 = 88.0f < v76 ? 88.0f : v76;
    const float v78 = fma(v77, 1.442695f, 1.2582912e+07f);
    const float v79 = v78 - 1.2582912e+07f;
    const float v80 = fma(v79, -0.69314575f, v77);
    const float v81 = fma(v79, -1.4286068e-06f, v80);
    const float v82 = fma(0.0001984127f, v81, 0.0013888889f);
    const float v83 = fma(v82, v81, 0.008333334f);
    const float v84 = fma(v83, v81, 0.041666668f);
    const float v85 = fma(v84, v81, 0.16666667f);
    const float v86 = fma(v85, v81, 0.5f);
    const float v87 = fma(v86, v81, 1.0f);
    const float v88 = fma(v87, v81, 1.0f);
    const uint v89 = as_type<uint>(v78);
    const uint v90 = v89 + 127u;
    const uint v91 = v90 << 23u;
    const float v92 = as_type<float>(v91);
    const float v93 = v88 * v92;
    const float v94 = v93 * v72;
    const float v95 = 0.0f < v56 ? v56 : 0.0f;
    const float v96 = v61 * v94;
    const float v97 = v95 - v96;
    const float v98 = v97 * v58;
    if (v53 != 0u) *(device float*)(y_ + int(v55)) = v98;
}
