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
    const uint v26 = v24 * 128u;
    const uint v27 = v20 + v26;
    const uint v28 = lane < 1u ? 1u : 0u;
    const uint row_30 = workgroup.x;
    const uint v31 = row_30 * v2;
    const uint v32 = v31 * 4u;
    const uint v33 = v20 + v32;
    float v36 = -1.7014117e+38f;
    for (uint chunk_35 = 0u; chunk_35 < v23; ++chunk_35) {
        const uint v38 = chunk_35 * 4u;
        const uint v39 = v24 + v38;
        const uint v40 = uint(min(int(v39), int(v25)));
        const uint v41 = v40 * 32u;
        const uint v42 = v19 + v41;
        const uint v43 = v40 * 128u;
        const uint v44 = v33 + v43;
        const float v45 = *(const device float*)(x_ + int(v44));
        const float v46 = int(v42) < int(v1) ? v45 : -1.7014117e+38f;
        const uint v47 = as_type<uint>(v46);
        const uint v48 = v47 & 0x7fffffffu;
        const float v49 = v48 < 0x7f800000u ? v46 : 1.7014117e+38f;
        const float v50 = v36 < v49 ? v49 : v36;
        const float v51 = v39 < v6 ? v50 : v36;
        v36 = v51;
    }
    *(threadgroup float*)(shares_1_ + v27) = v36;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const float v54 = *(threadgroup float*)(shares_1_ + v20);
    const float v55 = *(threadgroup float*)(shares_1_ + v20 + 128);
    const float v56 = *(threadgroup float*)(shares_1_ + v20 + 256);
    const float v57 = *(threadgroup float*)(shares_1_ + v20 + 384);
    const float v58 = v56 < v54 ? v54 : v56;
    const float v59 = v57 < v55 ? v55 : v57;
    const float v60 = v59 < v58 ? v58 : v59;
    const uint v61 = as_type<uint>(v60);
    const uint v62 = v61 & 0x7fffffffu;
    const uint v63 = v61 ^ 0x7fffffffu;
    const uint v64 = int(v61) < int(0u) ? v63 : v61;
    const uint v65 = v62 < 0x7f800001u ? v64 : 0x7fffffffu;
    const uint v66 = simd_shuffle_xor(v65, ushort(1));
    const uint v67 = uint(max(int(v65), int(v66)));
    const uint v68 = simd_shuffle_xor(v67, ushort(2));
    const uint v69 = uint(max(int(v67), int(v68)));
    const uint v70 = simd_shuffle_xor(v69, ushort(4));
    const uint v71 = uint(max(int(v69), int(v70)));
    const uint v72 = simd_shuffle_xor(v71, ushort(8));
    const uint v73 = uint(max(int(v71), int(v72)));
    const uint v74 = simd_shuffle_xor(v73, ushort(16));
    const uint v75 = uint(max(int(v73), int(v74)));
    const uint v76 = v75 ^ 0x7fffffffu;
    const uint v77 = int(v75) < int(0u) ? v76 : v75;
    const float v78 = as_type<float>(v77);
    uint v81 = v8;
    for (uint chunk_80 = 0u; chunk_80 < v23; ++chunk_80) {
        const uint v83 = chunk_80 * 4u;
        const uint v84 = v24 + v83;
        const uint v85 = uint(min(int(v84), int(v25)));
        const uint v86 = v85 * 32u;
        const uint v87 = v19 + v86;
        const uint v88 = v85 * 128u;
        const uint v89 = v33 + v88;
        const float v90 = *(const device float*)(x_ + int(v89));
        const float v91 = int(v87) < int(v1) ? v90 : -1.7014117e+38f;
        const uint v92 = v91 < v78 ? v8 : v87;
        const uint v93 = uint(min(int(v92), int(v81)));
        const uint v94 = v84 < v6 ? v93 : v81;
        v81 = v94;
    }
    *(threadgroup uint*)(shares_2_ + v27) = v81;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const uint v97 = *(threadgroup uint*)(shares_2_ + v20);
    const uint v98 = *(threadgroup uint*)(shares_2_ + v20 + 128);
    const uint v99 = *(threadgroup uint*)(shares_2_ + v20 + 256);
    const uint v100 = *(threadgroup uint*)(shares_2_ + v20 + 384);
    const uint v101 = uint(min(int(v97), int(v99)));
    const uint v102 = uint(min(int(v98), int(v100)));
    const uint v103 = uint(min(int(v101), int(v102)));
    const uint v104 = simd_shuffle_xor(v103, ushort(1));
    const uint v105 = uint(min(int(v103), int(v104)));
    const uint v106 = simd_shuffle_xor(v105, ushort(2));
    const uint v107 = uint(min(int(v105), int(v106)));
    const uint v108 = simd_shuffle_xor(v107, ushort(4));
    const uint v109 = uint(min(int(v107), int(v108)));
    const uint v110 = simd_shuffle_xor(v109, ushort(8));
    const uint v111 = uint(min(int(v109), int(v110)));
    const uint v112 = simd_shuffle_xor(v111, ushort(16));
    const uint v113 = uint(min(int(v111), int(v112)));
    const uint v114 = v78 < 1.7014117e+38f ? v113 : 0xffffffffu;
    const uint v115 = row_30 * 4u;
    if (v28 != 0u) *(device uint*)(out_ + int(v115)) = v114;
}
