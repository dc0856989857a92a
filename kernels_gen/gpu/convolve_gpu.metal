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
    const uint v51 = uint(max(int(v45), int(0u)));
    const uint channel_53 = workgroup.y;
    const uint v54 = channel_53 * 64u;
    const uint v55 = lane + v54;
    const uint v56 = uint(min(int(v55), int(v40)));
    const uint v57 = int(v55) < int(v3) ? 1u : 0u;
    const uint v58 = v56 * 4u;
    const uint v59 = v48 + v58;
    const float v60 = v57 != 0u ? *(device float*)(state_ + int(v59)) : 0.0f;
    const uint v61 = v49 + v58;
    const float v62 = v57 != 0u ? *(device float*)(state_ + int(v61)) : 0.0f;
    const uint v63 = v50 + v58;
    const float v64 = v57 != 0u ? *(device float*)(state_ + int(v63)) : 0.0f;
    const float v65 = *(const device float*)(taps_ + int(v58));
    const uint v66 = v8 + v58;
    const float v67 = *(const device float*)(taps_ + int(v66));
    const uint v68 = v12 + v58;
    const float v69 = *(const device float*)(taps_ + int(v68));
    const uint v70 = v14 + v58;
    const float v71 = *(const device float*)(taps_ + int(v70));
    float v74 = v60;
    float v75 = v62;
    float v76 = v64;
    for (uint time_73 = 0u; time_73 < v51; ++time_73) {
        const uint v80 = v44 + time_73;
        const uint v81 = v80 * v4;
        const uint v82 = v81 * 4u;
        const uint v83 = v58 + v82;
        const float v84 = *(const device float*)(x_ + int(v83));
        const float v85 = fma(v74, v65, 0.0f);
        const float v86 = fma(v75, v67, v85);
        const float v87 = fma(v76, v69, v86);
        const float v88 = fma(v84, v71, v87);
        const float v89 = v88 * -1.0f;
        const float v90 = v89 < 40.0f ? v89 : 40.0f;
        const float v91 = v90 < -86.0f ? -86.0f : v90;
        const float v92 = 88.0f < v91 ? 88.0f : v91;
        const float v93 = fma(v92, 1.442695f, 1.2582912e+07f);
        const float v94 = v93 - 1.2582912e+07f;
        const float v95 = fma(v94, -0.69314575f, v92);
        const float v96 = fma(v94, -1.4286068e-06f, v95);
        const float v97 = fma(0.0001984127f, v96, 0.0013888889f);
        const float v98 = fma(v97, v96, 0.008333334f);
        const float v99 = fma(v98, v96, 0.041666668f);
        const float v100 = fma(v99, v96, 0.16666667f);
        const float v101 = fma(v100, v96, 0.5f);
        const float v102 = fma(v101, v96, 1.0f);
        const float v103 = fma(v102, v96, 1.0f);
        const uint v104 = as_type<uint>(v93);
        const uint v105 = v104 + 127u;
        const uint v106 = v105 << 23u;
        const float v107 = as_type<float>(v106);
        const float v108 = v103 * v107;
        const float v109 = v108 + 1.0f;
        const float v110 = precise::divide(v88, v109);
        if (v57 != 0u) *(device float*)(out_ + int(v83)) = v110;
        v74 = v75;
        v75 = v76;
        v76 = v84;
    }
    if (v57 != 0u) *(device float*)(state_ + int(v59)) = v74;
    if (v57 != 0u) *(device float*)(state_ + int(v61)) = v75;
    if (v57 != 0u) *(device float*)(state_ + int(v63)) = v76;
}
