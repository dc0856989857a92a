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
kernel void rmsnorm_gpu(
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
    const uint lane = simdgroup * 32u + member;
    const uint v0 = params.rows_;
    const uint v1 = params.chunks_;
    const uint v3 = v1 * 32u;
    const uint v4 = params.x_stride_;
    const uint v5 = params.out_stride_;
    const float v6 = params.eps_;
    const float v11 = float(int(v3));
    const uint v18 = lane % 32u;
    const uint v19 = v18 * 4u;
    const uint v21 = v1 + 3u;
    const uint v22 = v21 / 4u;
    const uint v23 = lane / 32u;
    const uint v25 = v1 - 1u;
    const uint v26 = v3 - 1u;
    const uint row_28 = workgroup.x;
    const uint v29 = row_28 * v4;
    const uint v30 = v29 * 4u;
    const uint v31 = v19 + v30;
    float v34 = 0.0f;
    for (uint chunk_33 = 0u; chunk_33 < v22; ++chunk_33) {
        const uint v36 = chunk_33 * 4u;
        const uint v37 = v23 + v36;
        const uint v38 = uint(min(int(v37), int(v25)));
        const uint v39 = v38 * 128u;
        const uint v40 = v31 + v39;
        const float v41 = *(const device float*)(x_ + int(v40));
        const float v42 = fma(v41, v41, v34);
        const float v43 = v37 < v1 ? v42 : v34;
        v34 = v43;
    }
    *(threadgroup float*)(shares_1_ + 4 * int(lane)) = v34;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const float v46 = *(threadgroup float*)(shares_1_ + v19);
    const float v47 = *(threadgroup float*)(shares_1_ + v19 + 128);
    const float v48 = *(threadgroup float*)(shares_1_ + v19 + 256);
    const float v49 = *(threadgroup float*)(shares_1_ + v19 + 384);
    const float v50 = v46 + v48;
    const float v51 = v47 + v49;
    const float v52 = v50 + v51;
    const float v53 = simd_shuffle_xor(v52, ushort(1));
    const float v54 = v52 + v53;
    const float v55 = simd_shuffle_xor(v54, ushort(2));
    const float v56 = v54 + v55;
    const float v57 = simd_shuffle_xor(v56, ushort(4));
    const float v58 = v56 + v57;
    const float v59 = simd_shuffle_xor(v58, ushort(8));
    const float v60 = v58 + v59;
    const float v61 = simd_shuffle_xor(v60, ushort(16));
    const float v62 = v60 + v61;
    const float v63 = precise::divide(v62, v11);
    const float v64 = v63 + v6;
    const float v65 = precise::sqrt(v64);
    const float v66 = precise::divide(1.0f, v65);
    const uint v67 = as_type<uint>(v62);
    const uint v68 = v67 & 0x7fffffffu;
    const float v69 = v68 < 0x7f800000u ? v66 : as_type<float>(0x7fc00000u);
    const uint v70 = row_28 * v5;
    const uint v71 = v70 * 4u;
    for (uint column_73 = 0u; column_73 < v22; ++column_73) {
        const uint v74 = column_73 * 128u;
        const uint v75 = lane + v74;
        const uint v76 = uint(min(int(v75), int(v26)));
        const uint v77 = int(v75) < int(v3) ? 1u : 0u;
        const uint v78 = v76 * 4u;
        const uint v79 = v30 + v78;
        const float v80 = *(const device float*)(x_ + int(v79));
        const float v81 = v80 * v69;
        const float v82 = *(const device float*)(gain_ + int(v78));
        const float v83 = v81 * v82;
        const uint v84 = v71 + v78;
        if (v77 != 0u) *(device float*)(out_ + int(v84)) = v83;
    }
}
