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
    const uint v26 = v23 * 128u;
    const uint v27 = v19 + v26;
    const uint v28 = v3 - 1u;
    const uint row_30 = workgroup.x;
    const uint v31 = row_30 * v4;
    const uint v32 = v31 * 4u;
    const uint v33 = v19 + v32;
    float v36 = 0.0f;
    for (uint chunk_35 = 0u; chunk_35 < v22; ++chunk_35) {
        const uint v38 = chunk_35 * 4u;
        const uint v39 = v23 + v38;
        const uint v40 = uint(min(int(v39), int(v25)));
        const uint v41 = v40 * 128u;
        const uint v42 = v33 + v41;
        const float v43 = *(const device float*)(x_ + int(v42));
        const float v44 = fma(v43, v43, v36);
        const float v45 = v39 < v1 ? v44 : v36;
        v36 = v45;
    }
    *(threadgroup float*)(shares_1_ + v27) = v36;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const float v48 = *(threadgroup float*)(shares_1_ + v19);
    const float v49 = *(threadgroup float*)(shares_1_ + v19 + 128);
    const float v50 = *(threadgroup float*)(shares_1_ + v19 + 256);
    const float v51 = *(threadgroup float*)(shares_1_ + v19 + 384);
    const float v52 = v48 + v50;
    const float v53 = v49 + v51;
    const float v54 = v52 + v53;
    const float v55 = simd_shuffle_xor(v54, ushort(1));
    const float v56 = v54 + v55;
    const float v57 = simd_shuffle_xor(v56, ushort(2));
    const float v58 = v56 + v57;
    const float v59 = simd_shuffle_xor(v58, ushort(4));
    const float v60 = v58 + v59;
    const float v61 = simd_shuffle_xor(v60, ushort(8));
    const float v62 = v60 + v61;
    const float v63 = simd_shuffle_xor(v62, ushort(16));
    const float v64 = v62 + v63;
    const float v65 = precise::divide(v64, v11);
    const float v66 = v65 + v6;
    const float v67 = precise::sqrt(v66);
    const float v68 = precise::divide(1.0f, v67);
    const uint v69 = as_type<uint>(v64);
    const uint v70 = v69 & 0x7fffffffu;
    const float v71 = v70 < 0x7f800000u ? v68 : as_type<float>(0x7fc00000u);
    const uint v72 = row_30 * v5;
    const uint v73 = v72 * 4u;
    for (uint column_75 = 0u; column_75 < v22; ++column_75) {
        const uint v76 = column_75 * 128u;
        const uint v77 = lane + v76;
        const uint v78 = uint(min(int(v77), int(v28)));
        const uint v79 = int(v77) < int(v3) ? 1u : 0u;
        const uint v80 = v78 * 4u;
        const uint v81 = v32 + v80;
        const float v82 = *(const device float*)(x_ + int(v81));
        const float v83 = v82 * v71;
        const float v84 = *(const device float*)(gain_ + int(v80));
        const float v85 = v83 * v84;
        const uint v86 = v73 + v80;
        if (v79 != 0u) *(device float*)(out_ + int(v86)) = v85;
    }
}
