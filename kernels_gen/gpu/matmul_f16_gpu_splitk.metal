#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint tokens_;
    uint blocks_;
    uint stride_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void matmul_f16_gpu_splitk(
    const device uchar* w_ [[buffer(0)]],
    const device uchar* x_ [[buffer(1)]],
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
    const uint v1 = params.tokens_;
    const uint v2 = params.blocks_;
    const uint v5 = params.stride_;
    const uint v14 = v0 + 15u;
    const uint v15 = v14 / 16u;
    const uint v19 = lane % 16u;
    const uint v21 = v0 - 1u;
    const uint v22 = lane / 16u;
    const uint v24 = v2 + 7u;
    const uint v25 = v24 / 8u;
    const uint v26 = v2 - 1u;
    const uint v27 = lane % 32u;
    const uint v28 = v27 * 4u;
    const uint row_30 = workgroup.x;
    const uint v31 = row_30 * 16u;
    const uint v32 = v19 + v31;
    const uint v33 = uint(min(int(v32), int(v21)));
    const uint v34 = v32 < v0 ? 1u : 0u;
    const uint v35 = v33 / 16u;
    const uint v36 = v35 * v2;
    const uint v37 = v36 * 1024u;
    const uint v38 = v33 % 16u;
    const uint v39 = v38 * 2u;
    const uint v40 = v37 + v39;
    const uint v41 = v33 * 4u;
    const uint v42 = lane < 16u ? v34 : 0u;
    const uint token_44 = workgroup.y;
    const uint v45 = token_44 * 128u;
    float v48 = 0.0f;
    for (uint block_47 = 0u; block_47 < v25; ++block_47) {
        const uint v50 = block_47 * 8u;
        const uint v51 = v22 + v50;
        const uint v52 = uint(min(int(v51), int(v26)));
        const uint v53 = v52 * 1024u;
        const uint v54 = v52 * v1;
        const uint v55 = v54 * 128u;
        const uint v56 = v45 + v55;
        const uint v57 = v40 + v53;
        float v60 = v48;
        for (uint column_59 = 0u; column_59 < 4u; ++column_59) {
            const uint v62 = column_59 * 256u;
            const uint v63 = v57 + v62;
            const float v64 = float(*(const device half*)(w_ + int(v63)));
            const uint v65 = column_59 * 32u;
            const uint v66 = v56 + v65;
            const uint4 t1 = *(const device uint4*)(x_ + int(v66));
            const float v67 = as_type<float>(t1.x);
            const float v68 = fma(v64, v67, v60);
            const float v69 = float(*(const device half*)(w_ + int(v63) + 32));
            const float v70 = as_type<float>(t1.y);
            const float v71 = fma(v69, v70, v68);
            const float v72 = float(*(const device half*)(w_ + int(v63) + 64));
            const float v73 = as_type<float>(t1.z);
            const float v74 = fma(v72, v73, v71);
            const float v75 = float(*(const device half*)(w_ + int(v63) + 96));
            const float v76 = as_type<float>(t1.w);
            const float v77 = fma(v75, v76, v74);
            const float v78 = float(*(const device half*)(w_ + int(v63) + 128));
            const uint4 t2 = *(const device uint4*)(x_ + int(v66) + 16);
            const float v79 = as_type<float>(t2.x);
            const float v80 = fma(v78, v79, v77);
            const float v81 = float(*(const device half*)(w_ + int(v63) + 160));
            const float v82 = as_type<float>(t2.y);
            const float v83 = fma(v81, v82, v80);
            const float v84 = float(*(const device half*)(w_ + int(v63) + 192));
            const float v85 = as_type<float>(t2.z);
            const float v86 = fma(v84, v85, v83);
            const float v87 = float(*(const device half*)(w_ + int(v63) + 224));
            const float v88 = as_type<float>(t2.w);
            const float v89 = fma(v87, v88, v86);
            v60 = v89;
        }
        const float v90 = v51 < v2 ? v60 : v48;
        v48 = v90;
    }
    const float v91 = simd_shuffle_xor(v48, ushort(16));
    const float v92 = v48 + v91;
    *(threadgroup float*)(shares_1_ + 4 * int(lane)) = v92;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const float v95 = *(threadgroup float*)(shares_1_ + v28);
    const float v96 = *(threadgroup float*)(shares_1_ + v28 + 128);
    const float v97 = *(threadgroup float*)(shares_1_ + v28 + 256);
    const float v98 = *(threadgroup float*)(shares_1_ + v28 + 384);
    const float v99 = v95 + v97;
    const float v100 = v96 + v98;
    const float v101 = v99 + v100;
    const uint v102 = token_44 * v5;
    const uint v103 = v102 * 4u;
    const uint v104 = v41 + v103;
    if (v42 != 0u) *(device float*)(out_ + int(v104)) = v101;
}
