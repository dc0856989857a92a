#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint tokens_;
    uint blocks_;
    uint stride_;
    uint panel_tokens_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void quantize_b256g32z0s_gpu(
    const device uchar* x_ [[buffer(0)]],
    device uchar* panel_ [[buffer(1)]],
    constant Params& params [[buffer(2)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint simdgroup [[simdgroup_index_in_threadgroup]],
    uint member [[thread_index_in_simdgroup]])
{
    threadgroup uint4 shares_1_memory[32];
    threadgroup uchar* shares_1_ = (threadgroup uchar*)shares_1_memory;
    const uint lane = simdgroup * 32u + member;
    const uint v0 = params.tokens_;
    const uint v1 = params.blocks_;
    const uint v2 = params.stride_;
    const uint v3 = params.panel_tokens_;
    const uint v22 = lane % 32u;
    const uint v23 = v22 * 4u;
    const uint v24 = lane < 1u ? 1u : 0u;
    const uint v26 = lane % 4u;
    const uint v27 = v26 * 32u;
    const uint v28 = v26 * 128u;
    const uint v30 = lane / 4u;
    const uint v31 = v30 * 4u;
    const uint v32 = v28 + v31;
    const uint v33 = v27 + v30;
    const uint v34 = v26 * 4u;
    const uint v36 = lane < 4u ? 1u : 0u;
    const uint token_38 = workgroup.x;
    const uint v39 = token_38 * 304u;
    const uint v40 = token_38 * v2;
    const uint v41 = v40 * 4u;
    const uint v42 = v23 + v41;
    const uint v43 = v32 + v41;
    const uint v44 = v33 + v39;
    const uint v45 = v34 + v39;
    const uint block_47 = workgroup.y;
    const uint v48 = block_47 * v3;
    const uint v49 = v48 * 304u;
    const uint v50 = v39 + v49;
    const uint v51 = block_47 * 1024u;
    const uint v52 = v42 + v51;
    uint v55 = 0x1e3ce508u;
    for (uint chunk_54 = 0u; chunk_54 < 8u; ++chunk_54) {
        const uint v57 = chunk_54 * 128u;
        const uint v58 = v52 + v57;
        const float v59 = *(const device float*)(x_ + int(v58));
        const uint v60 = as_type<uint>(v59);
        const uint v61 = v60 & 0x7fffffffu;
        const uint v62 = uint(max(int(v61), int(v55)));
        v55 = v62;
    }
    const uint v63 = simd_shuffle_xor(v55, ushort(1));
    const uint v64 = uint(max(int(v55), int(v63)));
    const uint v65 = simd_shuffle_xor(v64, ushort(2));
    const uint v66 = uint(max(int(v64), int(v65)));
    const uint v67 = simd_shuffle_xor(v66, ushort(4));
    const uint v68 = uint(max(int(v66), int(v67)));
    const uint v69 = simd_shuffle_xor(v68, ushort(8));
    const uint v70 = uint(max(int(v68), int(v69)));
    const uint v71 = simd_shuffle_xor(v70, ushort(16));
    const uint v72 = uint(max(int(v70), int(v71)));
    const float v73 = as_type<float>(v72);
    const float v74 = v73 * 0.007874016f;
    const float v75 = precise::divide(127.0f, v73);
    if (v24 != 0u) *(device float*)(panel_ + int(v50) + 256) = v74;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v78 = v43 + v51;
    const uint v79 = v44 + v49;
    const uint v80 = v45 + v49;
    for (uint group_82 = 0u; group_82 < 2u; ++group_82) {
        const uint v83 = group_82 * 128u;
        const uint v84 = group_82 * 512u;
        const uint v85 = v78 + v84;
        const float v86 = *(const device float*)(x_ + int(v85));
        const float v87 = v86 * v75;
        const uint v88 = as_type<uint>(v87);
        const uint v89 = v88 & 0x7fffffffu;
        const float v90 = as_type<float>(v89);
        const float v91 = v90 < 2.1474836e+09f ? v87 : 0.0f;
        const uint v92 = uint(int(rint(v91)));
        const uint v93 = v87 < -2.1474835e+09f ? 0x80000000u : v92;
        const uint v94 = 2.1474835e+09f < v87 ? 0x7fffffffu : v93;
        const uint v95 = v79 + v83;
        *(device char*)(panel_ + int(v95)) = char(v94);
        const uint v97 = simd_shuffle_xor(v94, ushort(4));
        const uint v98 = v94 + v97;
        const uint v99 = simd_shuffle_xor(v98, ushort(8));
        const uint v100 = v98 + v99;
        const uint v101 = simd_shuffle_xor(v100, ushort(16));
        const uint v102 = v100 + v101;
        *(threadgroup uint*)(shares_1_ + 4 * int(lane)) = v102;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v105 = *(threadgroup uint*)(shares_1_ + v23);
        const uint v106 = *(threadgroup uint*)(shares_1_ + v23 + 128);
        const uint v107 = *(threadgroup uint*)(shares_1_ + v23 + 256);
        const uint v108 = *(threadgroup uint*)(shares_1_ + v23 + 384);
        const uint v109 = v105 + v106;
        const uint v110 = v109 + v107;
        const uint v111 = v110 + v108;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v113 = group_82 * 16u;
        const uint v114 = v80 + v113;
        const float v115 = float(int(v111));
        const float v116 = v115 * v74;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        if (v36 != 0u) *(device float*)(panel_ + int(v114) + 260) = v116;
    }
}
