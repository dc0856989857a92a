#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint run_count_;
    uint tokens_;
    uint states_;
    uint chunks_;
    uint stride_;
    uint width_;
};

[[max_total_threads_per_threadgroup(64)]]
kernel void convolve_gpu(
    const device uchar* runs_ [[buffer(0)]],
    const device uchar* x_ [[buffer(1)]],
    const device uchar* taps_ [[buffer(2)]],
    device uchar* state_ [[buffer(3)]],
    device uchar* out_ [[buffer(4)]],
    constant Params& params [[buffer(5)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.run_count_;
    const uint v1 = params.chunks_;
    const uint v3 = v1 * 32u;
    const uint v4 = params.stride_;
    const uint v5 = params.width_;
    const uint v8 = v5 * 4u;
    const uint v9 = v5 * 3u;
    const uint v12 = v5 * 8u;
    const uint v14 = v5 * 12u;
    const uint v36 = v1 + 1u;
    const uint v38 = v36 / 2u;
    const uint v40 = v3 - 1u;
    const uint run_42 = workgroup.x;
    const uint v43 = run_42 * 12u;
    const uint v44 = *(const device uint*)(runs_ + int(v43));
    const uint v45 = *(const device uint*)(runs_ + int(v43) + 4);
    const uint v46 = *(const device uint*)(runs_ + int(v43) + 8);
    const uint v47 = v46 * v9;
    const uint v48 = v47 * 4u;
    const uint v49 = v8 + v48;
    const uint v50 = v12 + v48;
    const uint channel_52 = workgroup.y;
    const uint v53 = channel_52 * 64u;
    const uint v54 = lane + v53;
    const uint v55 = uint(min(int(v54), int(v40)));
    const uint v56 = int(v54) < int(v3) ? 1u : 0u;
    const uint v57 = v55 * 4u;
    const uint v58 = v48 + v57;
    const float v59 = v56 != 0u ? *(device float*)(state_ + int(v58)) : 0.0f;
    const uint v60 = v49 + v57;
    const float v61 = v56 != 0u ? *(device float*)(state_ + int(v60)) : 0.0f;
    const uint v62 = v50 + v57;
    const float v63 = v56 != 0u ? *(device float*)(state_ + int(v62)) : 0.0f;
    const float v64 = *(const device float*)(taps_ + int(v57));
    const uint v65 = v8 + v57;
    const float v66 = *(const device float*)(taps_ + int(v65));
    const uint v67 = v12 + v57;
    const float v68 = *(const device float*)(taps_ + int(v67));
    const uint v69 = v14 + v57;
    const float v70 = *(const device float*)(taps_ + int(v69));
    float v73 = v59;
    float v74 = v61;
    float v75 = v63;
    for (uint time_72 = 0u; time_72 < v45; ++time_72) {
        const uint v79 = v44 + time_72;
        const uint v80 = v79 * v4;
        const uint v81 = v80 * 4u;
        const uint v82 = v57 + v81;
        const float v83 = *(const device float*)(x_ + int(v82));
        const float v84 = fma(v73, v64, 0.0f);
        const float v85 = fma(v74, v66, v84);
        const float v86 = fma(v75, v68, v85);
        const float v87 = fma(v83, v70, v86);
        const float v88 = v87 * -1.0f;
        const float v89 = v88 < 40.0f ? v88 : 40.0f;
        const float v90 = v89 < -86.0f ? -86.0f : v89;
        const float v91 = 88.0f < v90 ? 88.0f : v90;
        const float v92 = fma(v91, 1.442695f, 1.2582912e+07f);
        const float v93 = v92 - 1.2582912e+07f;
        const float v94 = fma(v93, -0.69314575f, v91);
        const float v95 = fma(v93, -1.4286068e-06f, v94);
        const float v96 = fma(0.0001984127f, v95, 0.0013888889f);
        const float v97 = fma(v96, v95, 0.008333334f);
        const float v98 = fma(v97, v95, 0.041666668f);
        const float v99 = fma(v98, v95, 0.16666667f);
        const float v100 = fma(v99, v95, 0.5f);
        const float v101 = fma(v100, v95, 1.0f);
        const float v102 = fma(v101, v95, 1.0f);
        const uint v103 = as_type<uint>(v92);
        const uint v104 = v103 + 127u;
        const uint v105 = v104 << 23u;
        const float v106 = as_type<float>(v105);
        const float v107 = v102 * v106;
        const float v108 = v107 + 1.0f;
        const float v109 = precise::divide(v87, v108);
        if (v56 != 0u) *(device float*)(out_ + int(v82)) = v109;
        v73 = v74;
        v74 = v75;
        v75 = v83;
    }
    if (v56 != 0u) *(device float*)(state_ + int(v58)) = v73;
    if (v56 != 0u) *(device float*)(state_ + int(v60)) = v74;
    if (v56 != 0u) *(device float*)(state_ + int(v62)) = v75;
}
