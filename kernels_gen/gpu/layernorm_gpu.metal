#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint chunks_;
    uint x_stride_;
    uint out_stride_;
    float eps_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void layernorm_gpu(
    const device uchar* x_ [[buffer(0)]],
    const device uchar* gain_ [[buffer(1)]],
    device uchar* out_ [[buffer(2)]],
    constant Params& params [[buffer(3)]],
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
    const uint v1 = params.chunks_;
    const uint v3 = v1 * 32u;
    const uint v4 = params.x_stride_;
    const uint v5 = params.out_stride_;
    const float v6 = params.eps_;
    const float v10 = float(int(v3));
    const uint row_20 = workgroup.x;
    const uint v22 = row_20 * v4;
    const uint v23 = v22 * 4u;
    const uint v24 = lane % 32u;
    const uint v25 = v24 * 4u;
    const uint v26 = v23 + v25;
    const uint v27 = v1 + 3u;
    const uint v28 = v27 / 4u;
    const uint v29 = lane / 32u;
    const uint v30 = v1 - 1u;
    float v33 = 0.0f;
    for (uint chunk_32 = 0u; chunk_32 < v28; ++chunk_32) {
        const uint v35 = chunk_32 * 4u;
        const uint v36 = v29 + v35;
        const uint v37 = uint(min(int(v36), int(v30)));
        const uint v38 = v37 * 128u;
        const uint v39 = v26 + v38;
        const float v40 = *(const device float*)(x_ + int(v39));
        const float v41 = v33 + v40;
        const float v42 = v36 < v1 ? v41 : v33;
        v33 = v42;
    }
    const uint v43 = v29 * 128u;
    const uint v44 = v25 + v43;
    *(threadgroup float*)(shares_1_ + v44) = v33;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const float v47 = *(threadgroup float*)(shares_1_ + v25);
    const float v48 = *(threadgroup float*)(shares_1_ + v25 + 128);
    const float v49 = *(threadgroup float*)(shares_1_ + v25 + 256);
    const float v50 = *(threadgroup float*)(shares_1_ + v25 + 384);
    const float v51 = v47 + v49;
    const float v52 = v48 + v50;
    const float v53 = v51 + v52;
    const float v54 = simd_shuffle_xor(v53, ushort(1));
    const float v55 = v53 + v54;
    const float v56 = simd_shuffle_xor(v55, ushort(2));
    const float v57 = v55 + v56;
    const float v58 = simd_shuffle_xor(v57, ushort(4));
    const float v59 = v57 + v58;
    const float v60 = simd_shuffle_xor(v59, ushort(8));
    const float v61 = v59 + v60;
    const float v62 = simd_shuffle_xor(v61, ushort(16));
    const float v63 = v61 + v62;
    const float v64 = precise::divide(v63, v10);
    float v67 = 0.0f;
    for (uint chunk_66 = 0u; chunk_66 < v28; ++chunk_66) {
        const uint v69 = chunk_66 * 4u;
        const uint v70 = v29 + v69;
        const uint v71 = uint(min(int(v70), int(v30)));
        const uint v72 = v71 * 128u;
        const uint v73 = v26 + v72;
        const float v74 = *(const device float*)(x_ + int(v73));
        const float v75 = v74 - v64;
        const float v76 = fma(v75, v75, v67);
        const float v77 = v70 < v1 ? v76 : v67;
        v67 = v77;
    }
    *(threadgroup float*)(shares_2_ + v44) = v67;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const float v80 = *(threadgroup float*)(shares_2_ + v25);
    const float v81 = *(threadgroup float*)(shares_2_ + v25 + 128);
    const float v82 = *(threadgroup float*)(shares_2_ + v25 + 256);
    const float v83 = *(threadgroup float*)(shares_2_ + v25 + 384);
    const float v84 = v80 + v82;
    const float v85 = v81 + v83;
    const float v86 = v84 + v85;
    const float v87 = simd_shuffle_xor(v86, ushort(1));
    const float v88 = v86 + v87;
    const float v89 = simd_shuffle_xor(v88, ushort(2));
    const float v90 = v88 + v89;
    const float v91 = simd_shuffle_xor(v90, ushort(4));
    const float v92 = v90 + v91;
    const float v93 = simd_shuffle_xor(v92, ushort(8));
    const float v94 = v92 + v93;
    const float v95 = simd_shuffle_xor(v94, ushort(16));
    const float v96 = v94 + v95;
    const float v97 = precise::divide(v96, v10);
    const float v98 = v97 + v6;
    const float v99 = precise::sqrt(v98);
    const float v100 = precise::divide(1.0f, v99);
    const uint v101 = as_type<uint>(v96);
    const uint v102 = v101 & 0x7fffffffu;
    const float v103 = v102 < 0x7f800000u ? v100 : as_type<float>(0x7fc00000u);
    const uint v104 = row_20 * v5;
    const uint v105 = v104 * 4u;
    const uint v106 = v3 - 1u;
    for (uint column_108 = 0u; column_108 < v28; ++column_108) {
        const uint v109 = column_108 * 128u;
        const uint v110 = lane + v109;
        const uint v111 = uint(min(int(v110), int(v106)));
        const uint v112 = int(v110) < int(v3) ? 1u : 0u;
        const uint v113 = v111 * 4u;
        const uint v114 = v23 + v113;
        const float v115 = *(const device float*)(x_ + int(v114));
        const float v116 = v115 - v64;
        const float v117 = v116 * v103;
        const float v118 = *(const device float*)(gain_ + int(v113));
        const float v119 = v117 * v118;
        const uint v120 = v105 + v113;
        if (v112 != 0u) *(device float*)(out_ + int(v120)) = v119;
    }
}
