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
    threadgroup uint4 shares_1_memory[4];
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
    const uint v35 = lane / 32u;
    const uint v36 = v22 < 4u ? 1u : 0u;
    const uint v37 = v26 * 4u;
    const uint v38 = v35 * 16u;
    const uint v39 = v37 + v38;
    const uint v40 = lane < 4u ? 1u : 0u;
    const uint token_42 = workgroup.x;
    const uint v43 = token_42 * 304u;
    const uint v44 = token_42 * v2;
    const uint v45 = v44 * 4u;
    const uint v46 = v23 + v45;
    const uint v47 = v32 + v45;
    const uint v48 = v33 + v43;
    const uint v49 = v37 + v43;
    const uint block_51 = workgroup.y;
    const uint v52 = block_51 * v3;
    const uint v53 = v52 * 304u;
    const uint v54 = v43 + v53;
    const uint v55 = block_51 * 1024u;
    const uint v56 = v46 + v55;
    uint v59 = 0x1e3ce508u;
    for (uint chunk_58 = 0u; chunk_58 < 8u; ++chunk_58) {
        const uint v61 = chunk_58 * 128u;
        const uint v62 = v56 + v61;
        const float v63 = *(const device float*)(x_ + int(v62));
        const uint v64 = as_type<uint>(v63);
        const uint v65 = v64 & 0x7fffffffu;
        const uint v66 = uint(max(int(v65), int(v59)));
        v59 = v66;
    }
    const uint v67 = simd_shuffle_xor(v59, ushort(1));
    const uint v68 = uint(max(int(v59), int(v67)));
    const uint v69 = simd_shuffle_xor(v68, ushort(2));
    const uint v70 = uint(max(int(v68), int(v69)));
    const uint v71 = simd_shuffle_xor(v70, ushort(4));
    const uint v72 = uint(max(int(v70), int(v71)));
    const uint v73 = simd_shuffle_xor(v72, ushort(8));
    const uint v74 = uint(max(int(v72), int(v73)));
    const uint v75 = simd_shuffle_xor(v74, ushort(16));
    const uint v76 = uint(max(int(v74), int(v75)));
    const float v77 = as_type<float>(v76);
    const float v78 = v77 * 0.007874016f;
    const float v79 = precise::divide(127.0f, v77);
    if (v24 != 0u) *(device float*)(panel_ + int(v54) + 256) = v78;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v82 = v47 + v55;
    const uint v83 = v48 + v53;
    const uint v84 = v49 + v53;
    for (uint group_86 = 0u; group_86 < 2u; ++group_86) {
        const uint v87 = group_86 * 128u;
        const uint v88 = group_86 * 512u;
        const uint v89 = v82 + v88;
        const float v90 = *(const device float*)(x_ + int(v89));
        const float v91 = v90 * v79;
        const uint v92 = as_type<uint>(v91);
        const uint v93 = v92 & 0x7fffffffu;
        const float v94 = as_type<float>(v93);
        const float v95 = v94 < 2.1474836e+09f ? v91 : 0.0f;
        const uint v96 = uint(int(rint(v95)));
        const uint v97 = v91 < -2.1474835e+09f ? 0x80000000u : v96;
        const uint v98 = 2.1474835e+09f < v91 ? 0x7fffffffu : v97;
        const uint v99 = v83 + v87;
        *(device char*)(panel_ + int(v99)) = char(v98);
        const uint v101 = simd_shuffle_xor(v98, ushort(4));
        const uint v102 = v98 + v101;
        const uint v103 = simd_shuffle_xor(v102, ushort(8));
        const uint v104 = v102 + v103;
        const uint v105 = simd_shuffle_xor(v104, ushort(16));
        const uint v106 = v104 + v105;
        if (v36 != 0u) *(threadgroup uint*)(shares_1_ + v39) = v106;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v109 = *(threadgroup uint*)(shares_1_ + v37);
        const uint v110 = *(threadgroup uint*)(shares_1_ + v37 + 16);
        const uint v111 = *(threadgroup uint*)(shares_1_ + v37 + 32);
        const uint v112 = *(threadgroup uint*)(shares_1_ + v37 + 48);
        const uint v113 = v109 + v110;
        const uint v114 = v113 + v111;
        const uint v115 = v114 + v112;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v117 = group_86 * 16u;
        const uint v118 = v84 + v117;
        const float v119 = float(int(v115));
        const float v120 = v119 * v78;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        if (v40 != 0u) *(device float*)(panel_ + int(v118) + 260) = v120;
    }
}
