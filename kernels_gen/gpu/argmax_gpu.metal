#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint width_;
    uint stride_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void argmax_gpu(
    const device uchar* x_ [[buffer(0)]],
    device uchar* out_ [[buffer(1)]],
    constant Params& params [[buffer(2)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint simdgroup [[simdgroup_index_in_threadgroup]],
    uint member [[thread_index_in_simdgroup]])
{
    threadgroup uint4 shares_1_memory[32];
    threadgroup uchar* shares_1_ = (threadgroup uchar*)shares_1_memory;
    threadgroup uint4 shares_2_memory[32];
    threadgroup uchar* shares_2_ = (threadgroup uchar*)shares_2_memory;
    const uint lane = simdgroup * 32u + member;
    const uint v0 = params.rows_;
    const uint v1 = params.width_;
    const uint v2 = params.stride_;
    const uint v4 = v1 + 31u;
    const uint v6 = v4 / 32u;
    const uint v8 = v1 - 1u;
    const uint v19 = lane % 32u;
    const uint v20 = v19 * 4u;
    const uint v22 = v6 + 3u;
    const uint v23 = v22 / 4u;
    const uint v24 = lane / 32u;
    const uint v25 = v6 - 1u;
    const uint v26 = lane < 1u ? 1u : 0u;
    const uint row_28 = workgroup.x;
    const uint v29 = row_28 * v2;
    const uint v30 = v29 * 4u;
    const uint v31 = v20 + v30;
    float v34 = -1.7014117e+38f;
    for (uint chunk_33 = 0u; chunk_33 < v23; ++chunk_33) {
        const uint v36 = chunk_33 * 4u;
        const uint v37 = v24 + v36;
        const uint v38 = uint(min(int(v37), int(v25)));
        const uint v39 = v38 * 32u;
        const uint v40 = v19 + v39;
        const uint v41 = v38 * 128u;
        const uint v42 = v31 + v41;
        const float v43 = *(const device float*)(x_ + int(v42));
        const float v44 = int(v40) < int(v1) ? v43 : -1.7014117e+38f;
        const uint v45 = as_type<uint>(v44);
        const uint v46 = v45 & 0x7fffffffu;
        const float v47 = v46 < 0x7f800000u ? v44 : 1.7014117e+38f;
        const float v48 = v34 < v47 ? v47 : v34;
        const float v49 = v37 < v6 ? v48 : v34;
        v34 = v49;
    }
    *(threadgroup float*)(shares_1_ + 4 * int(lane)) = v34;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const float v52 = *(threadgroup float*)(shares_1_ + v20);
    const float v53 = *(threadgroup float*)(shares_1_ + v20 + 128);
    const float v54 = *(threadgroup float*)(shares_1_ + v20 + 256);
    const float v55 = *(threadgroup float*)(shares_1_ + v20 + 384);
    const float v56 = v54 < v52 ? v52 : v54;
    const float v57 = v55 < v53 ? v53 : v55;
    const float v58 = v57 < v56 ? v56 : v57;
    const uint v59 = as_type<uint>(v58);
    const uint v60 = v59 & 0x7fffffffu;
    const uint v61 = v59 ^ 0x7fffffffu;
    const uint v62 = int(v59) < int(0u) ? v61 : v59;
    const uint v63 = v60 < 0x7f800001u ? v62 : 0x7fffffffu;
    const uint v64 = simd_shuffle_xor(v63, ushort(1));
    const uint v65 = uint(max(int(v63), int(v64)));
    const uint v66 = simd_shuffle_xor(v65, ushort(2));
    const uint v67 = uint(max(int(v65), int(v66)));
    const uint v68 = simd_shuffle_xor(v67, ushort(4));
    const uint v69 = uint(max(int(v67), int(v68)));
    const uint v70 = simd_shuffle_xor(v69, ushort(8));
    const uint v71 = uint(max(int(v69), int(v70)));
    const uint v72 = simd_shuffle_xor(v71, ushort(16));
    const uint v73 = uint(max(int(v71), int(v72)));
    const uint v74 = v73 ^ 0x7fffffffu;
    const uint v75 = int(v73) < int(0u) ? v74 : v73;
    const float v76 = as_type<float>(v75);
    uint v79 = v8;
    for (uint chunk_78 = 0u; chunk_78 < v23; ++chunk_78) {
        const uint v81 = chunk_78 * 4u;
        const uint v82 = v24 + v81;
        const uint v83 = uint(min(int(v82), int(v25)));
        const uint v84 = v83 * 32u;
        const uint v85 = v19 + v84;
        const uint v86 = v83 * 128u;
        const uint v87 = v31 + v86;
        const float v88 = *(const device float*)(x_ + int(v87));
        const float v89 = int(v85) < int(v1) ? v88 : -1.7014117e+38f;
        const uint v90 = v89 < v76 ? v8 : v85;
        const uint v91 = uint(min(int(v90), int(v79)));
        const uint v92 = v82 < v6 ? v91 : v79;
        v79 = v92;
    }
    *(threadgroup uint*)(shares_2_ + 4 * int(lane)) = v79;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const uint v95 = *(threadgroup uint*)(shares_2_ + v20);
    const uint v96 = *(threadgroup uint*)(shares_2_ + v20 + 128);
    const uint v97 = *(threadgroup uint*)(shares_2_ + v20 + 256);
    const uint v98 = *(threadgroup uint*)(shares_2_ + v20 + 384);
    const uint v99 = uint(min(int(v95), int(v97)));
    const uint v100 = uint(min(int(v96), int(v98)));
    const uint v101 = uint(min(int(v99), int(v100)));
    const uint v102 = simd_shuffle_xor(v101, ushort(1));
    const uint v103 = uint(min(int(v101), int(v102)));
    const uint v104 = simd_shuffle_xor(v103, ushort(2));
    const uint v105 = uint(min(int(v103), int(v104)));
    const uint v106 = simd_shuffle_xor(v105, ushort(4));
    const uint v107 = uint(min(int(v105), int(v106)));
    const uint v108 = simd_shuffle_xor(v107, ushort(8));
    const uint v109 = uint(min(int(v107), int(v108)));
    const uint v110 = simd_shuffle_xor(v109, ushort(16));
    const uint v111 = uint(min(int(v109), int(v110)));
    const uint v112 = v76 < 1.7014117e+38f ? v111 : 0xffffffffu;
    const uint v113 = row_28 * 4u;
    if (v26 != 0u) *(device uint*)(out_ + int(v113)) = v112;
}
