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
kernel void quantize_b256g16z32_gpu(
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
    const uint v25 = lane % 32u;
    const uint v26 = v25 * 4u;
    const uint v27 = lane < 1u ? 1u : 0u;
    const uint v29 = lane % 8u;
    const uint v30 = v29 * 16u;
    const uint v31 = v29 * 64u;
    const uint v33 = lane / 8u;
    const uint v34 = v33 * 4u;
    const uint v35 = v31 + v34;
    const uint v36 = v30 + v33;
    const uint v37 = v29 * 4u;
    const uint v38 = lane < 8u ? 1u : 0u;
    const uint token_40 = workgroup.x;
    const uint v41 = token_40 * 324u;
    const uint v42 = token_40 * v2;
    const uint v43 = v42 * 4u;
    const uint v44 = v26 + v43;
    const uint v45 = v35 + v43;
    const uint v46 = v36 + v41;
    const uint v47 = v37 + v41;
    const uint block_49 = workgroup.y;
    const uint v50 = block_49 * v3;
    const uint v51 = v50 * 324u;
    const uint v52 = v41 + v51;
    const uint v53 = block_49 * 1024u;
    const uint v54 = v44 + v53;
    uint v57 = 0x1e3ce508u;
    for (uint chunk_56 = 0u; chunk_56 < 8u; ++chunk_56) {
        const uint v59 = chunk_56 * 128u;
        const uint v60 = v54 + v59;
        const float v61 = *(const device float*)(x_ + int(v60));
        const uint v62 = as_type<uint>(v61);
        const uint v63 = v62 & 0x7fffffffu;
        const uint v64 = uint(max(int(v63), int(v57)));
        v57 = v64;
    }
    const uint v65 = simd_shuffle_xor(v57, ushort(1));
    const uint v66 = uint(max(int(v57), int(v65)));
    const uint v67 = simd_shuffle_xor(v66, ushort(2));
    const uint v68 = uint(max(int(v66), int(v67)));
    const uint v69 = simd_shuffle_xor(v68, ushort(4));
    const uint v70 = uint(max(int(v68), int(v69)));
    const uint v71 = simd_shuffle_xor(v70, ushort(8));
    const uint v72 = uint(max(int(v70), int(v71)));
    const uint v73 = simd_shuffle_xor(v72, ushort(16));
    const uint v74 = uint(max(int(v72), int(v73)));
    const float v75 = as_type<float>(v74);
    const float v76 = v75 * 0.007874016f;
    const float v77 = precise::divide(127.0f, v75);
    if (v27 != 0u) *(device float*)(panel_ + int(v52) + 256) = v76;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v80 = v45 + v53;
    const uint v81 = v46 + v51;
    const uint v82 = v47 + v51;
    for (uint group_84 = 0u; group_84 < 2u; ++group_84) {
        const uint v85 = group_84 * 128u;
        const uint v86 = group_84 * 512u;
        const uint v87 = v80 + v86;
        const float v88 = *(const device float*)(x_ + int(v87));
        const float v89 = v88 * v77;
        const uint v90 = as_type<uint>(v89);
        const uint v91 = v90 & 0x7fffffffu;
        const float v92 = as_type<float>(v91);
        const float v93 = v92 < 2.1474836e+09f ? v89 : 0.0f;
        const uint v94 = uint(int(rint(v93)));
        const uint v95 = v89 < -2.1474835e+09f ? 0x80000000u : v94;
        const uint v96 = 2.1474835e+09f < v89 ? 0x7fffffffu : v95;
        const uint v97 = v81 + v85;
        *(device char*)(panel_ + int(v97)) = char(v96);
        const uint v99 = simd_shuffle_xor(v96, ushort(8));
        const uint v100 = v96 + v99;
        const uint v101 = simd_shuffle_xor(v100, ushort(16));
        const uint v102 = v100 + v101;
        *(threadgroup uint*)(shares_1_ + 4 * int(lane)) = v102;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v105 = *(threadgroup uint*)(shares_1_ + v26);
        const uint v106 = *(threadgroup uint*)(shares_1_ + v26 + 128);
        const uint v107 = *(threadgroup uint*)(shares_1_ + v26 + 256);
        const uint v108 = *(threadgroup uint*)(shares_1_ + v26 + 384);
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v110 = group_84 * 32u;
        const uint v111 = v82 + v110;
        const uint v112 = v105 * 0xffffffe0u;
        const uint v113 = v106 * 0xffffffe0u;
        const uint v114 = v112 + v113;
        const uint v115 = v107 * 0xffffffe0u;
        const uint v116 = v114 + v115;
        const uint v117 = v108 * 0xffffffe0u;
        const uint v118 = v116 + v117;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        if (v38 != 0u) *(device uint*)(panel_ + int(v111) + 260) = v118;
    }
}
