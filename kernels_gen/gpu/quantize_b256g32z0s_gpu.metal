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
    const uint token_25 = workgroup.x;
    const uint v27 = token_25 * 304u;
    const uint v28 = token_25 * v2;
    const uint v29 = v28 * 4u;
    const uint block_31 = workgroup.y;
    const uint v32 = block_31 * v3;
    const uint v33 = v32 * 304u;
    const uint v34 = v27 + v33;
    const uint v35 = block_31 * 1024u;
    const uint v36 = v29 + v35;
    const uint v37 = lane % 32u;
    const uint v38 = v37 * 4u;
    const uint v39 = v36 + v38;
    uint v42 = 0x1e3ce508u;
    for (uint chunk_41 = 0u; chunk_41 < 8u; ++chunk_41) {
        const uint v44 = chunk_41 * 128u;
        const uint v45 = v39 + v44;
        const float v46 = *(const device float*)(x_ + int(v45));
        const uint v47 = as_type<uint>(v46);
        const uint v48 = v47 & 0x7fffffffu;
        const uint v49 = uint(max(int(v48), int(v42)));
        v42 = v49;
    }
    const uint v50 = simd_shuffle_xor(v42, ushort(1));
    const uint v51 = uint(max(int(v42), int(v50)));
    const uint v52 = simd_shuffle_xor(v51, ushort(2));
    const uint v53 = uint(max(int(v51), int(v52)));
    const uint v54 = simd_shuffle_xor(v53, ushort(4));
    const uint v55 = uint(max(int(v53), int(v54)));
    const uint v56 = simd_shuffle_xor(v55, ushort(8));
    const uint v57 = uint(max(int(v55), int(v56)));
    const uint v58 = simd_shuffle_xor(v57, ushort(16));
    const uint v59 = uint(max(int(v57), int(v58)));
    const float v60 = as_type<float>(v59);
    const float v61 = v60 * 0.007874016f;
    const float v62 = precise::divide(127.0f, v60);
    const uint v63 = lane < 1u ? 1u : 0u;
    if (v63 != 0u) *(device float*)(panel_ + int(v34) + 256) = v61;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v66 = lane % 4u;
    const uint v67 = v66 * 32u;
    const uint v68 = v66 * 128u;
    const uint v69 = v36 + v68;
    const uint v70 = v34 + v67;
    const uint v71 = lane / 4u;
    const uint v72 = v71 * 4u;
    const uint v73 = v69 + v72;
    const uint v74 = v70 + v71;
    const uint v75 = lane / 32u;
    const uint v76 = v37 < 4u ? 1u : 0u;
    const uint v77 = v66 * 4u;
    const uint v78 = v75 * 16u;
    const uint v79 = v77 + v78;
    const uint v80 = v34 + v77;
    const uint v81 = lane < 4u ? 1u : 0u;
    for (uint group_83 = 0u; group_83 < 2u; ++group_83) {
        const uint v84 = group_83 * 128u;
        const uint v85 = group_83 * 512u;
        const uint v86 = v73 + v85;
        const float v87 = *(const device float*)(x_ + int(v86));
        const float v88 = v87 * v62;
        const uint v89 = as_type<uint>(v88);
        const uint v90 = v89 & 0x7fffffffu;
        const float v91 = as_type<float>(v90);
        const float v92 = v91 < 2.1474836e+09f ? v88 : 0.0f;
        const uint v93 = uint(int(rint(v92)));
        const uint v94 = v88 < -2.1474835e+09f ? 0x80000000u : v93;
        const uint v95 = 2.1474835e+09f < v88 ? 0x7fffffffu : v94;
        const uint v96 = v74 + v84;
        *(device char*)(panel_ + int(v96)) = char(v95);
        const uint v98 = simd_shuffle_xor(v95, ushort(4));
        const uint v99 = v95 + v98;
        const uint v100 = simd_shuffle_xor(v99, ushort(8));
        const uint v101 = v99 + v100;
        const uint v102 = simd_shuffle_xor(v101, ushort(16));
        const uint v103 = v101 + v102;
        if (v76 != 0u) *(threadgroup uint*)(shares_1_ + v79) = v103;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v106 = *(threadgroup uint*)(shares_1_ + v77);
        const uint v107 = *(threadgroup uint*)(shares_1_ + v77 + 16);
        const uint v108 = *(threadgroup uint*)(shares_1_ + v77 + 32);
        const uint v109 = *(threadgroup uint*)(shares_1_ + v77 + 48);
        const uint v110 = v106 + v107;
        const uint v111 = v110 + v108;
        const uint v112 = v111 + v109;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v114 = group_83 * 16u;
        const uint v115 = v80 + v114;
        const float v116 = float(int(v112));
        const float v117 = v116 * v61;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        if (v81 != 0u) *(device float*)(panel_ + int(v115) + 260) = v117;
    }
}
