#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint width_;
    uint slices_;
    uint count_;
    uint stride_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void shortlist_gpu(
    const device uchar* x_ [[buffer(0)]],
    device uchar* out_ [[buffer(1)]],
    constant Params& params [[buffer(2)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint simdgroup [[simdgroup_index_in_threadgroup]],
    uint member [[thread_index_in_simdgroup]])
{
    threadgroup uint4 left_memory[512];
    threadgroup uchar* left_ = (threadgroup uchar*)left_memory;
    threadgroup uint4 shares_1_memory[32];
    threadgroup uchar* shares_1_ = (threadgroup uchar*)shares_1_memory;
    threadgroup uint4 shares_2_memory[4];
    threadgroup uchar* shares_2_ = (threadgroup uchar*)shares_2_memory;
    threadgroup uint4 shares_3_memory[32];
    threadgroup uchar* shares_3_ = (threadgroup uchar*)shares_3_memory;
    threadgroup uint4 shares_4_memory[4];
    threadgroup uchar* shares_4_ = (threadgroup uchar*)shares_4_memory;
    const uint lane = simdgroup * 32u + member;
    const uint v0 = params.rows_;
    const uint v1 = params.width_;
    const uint v2 = params.slices_;
    const uint v3 = params.count_;
    const uint v4 = params.stride_;
    const uint v7 = v3 * 2u;
    const uint v8 = v7 * v2;
    const uint v10 = v2 * 32u;
    const uint v11 = v1 + v10;
    const uint v13 = v11 - 1u;
    const uint v14 = v13 / v10;
    const uint v16 = min(v14, 64u);
    const uint v17 = v16 * 32u;
    const uint v18 = v17 - 1u;
    const uint v19 = v1 - 1u;
    const uint slice_31 = workgroup.x;
    const uint v33 = slice_31 * v7;
    const uint v34 = v33 * 4u;
    const uint row_36 = workgroup.y;
    const uint v37 = row_36 * v4;
    const uint v38 = v37 * 4u;
    const uint v39 = v16 + 3u;
    const uint v40 = v39 / 4u;
    for (uint column_42 = 0u; column_42 < v40; ++column_42) {
        const uint v43 = column_42 * 128u;
        const uint v44 = lane + v43;
        const uint v45 = uint(min(int(v44), int(v18)));
        const uint v46 = v44 < v17 ? 1u : 0u;
        const uint v47 = v45 * v2;
        const uint v48 = slice_31 + v47;
        const uint v49 = uint(min(int(v48), int(v19)));
        const uint v50 = v49 * 4u;
        const uint v51 = v38 + v50;
        const float v52 = *(const device float*)(x_ + int(v51));
        const uint v53 = as_type<uint>(v52);
        const uint v54 = v53 & 0x7fffffffu;
        const float v55 = v54 < 0x7f800000u ? v52 : 1.7014117e+38f;
        const float v56 = int(v48) < int(v1) ? v55 : -3.4028235e+38f;
        const uint v57 = v45 * 4u;
        if (v46 != 0u) *(threadgroup float*)(left_ + int(v57)) = v56;
    }
    const uint v59 = row_36 * v8;
    const uint v60 = v59 * 4u;
    const uint v61 = v34 + v60;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v63 = lane % 32u;
    const uint v64 = v63 * 4u;
    const uint v65 = lane / 32u;
    const uint v66 = v16 - 1u;
    const uint v67 = v65 * 128u;
    const uint v68 = v64 + v67;
    const uint v69 = v63 < 1u ? 1u : 0u;
    const uint v70 = lane < 32u ? v69 : 0u;
    const uint v71 = lane < 1u ? 1u : 0u;
    for (uint rank_73 = 0u; rank_73 < v3; ++rank_73) {
        float v76 = -3.4028235e+38f;
        for (uint chunk_75 = 0u; chunk_75 < v40; ++chunk_75) {
            const uint v78 = chunk_75 * 4u;
            const uint v79 = v65 + v78;
            const uint v80 = uint(min(int(v79), int(v66)));
            const uint v81 = v79 < v16 ? 1u : 0u;
            const uint v82 = v80 * 128u;
            const uint v83 = v64 + v82;
            const float v84 = v81 != 0u ? *(threadgroup float*)(left_ + int(v83)) : 0.0f;
            const float v85 = v76 < v84 ? v84 : v76;
            const float v86 = v79 < v16 ? v85 : v76;
            v76 = v86;
        }
        *(threadgroup float*)(shares_1_ + v68) = v76;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const float v89 = *(threadgroup float*)(shares_1_ + v64);
        const float v90 = *(threadgroup float*)(shares_1_ + v64 + 128);
        const float v91 = *(threadgroup float*)(shares_1_ + v64 + 256);
        const float v92 = *(threadgroup float*)(shares_1_ + v64 + 384);
        const float v93 = v91 < v89 ? v89 : v91;
        const float v94 = v92 < v90 ? v90 : v92;
        const float v95 = v94 < v93 ? v93 : v94;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v97 = as_type<uint>(v95);
        const uint v98 = v97 & 0x7fffffffu;
        const uint v99 = v97 ^ 0x7fffffffu;
        const uint v100 = int(v97) < int(0u) ? v99 : v97;
        const uint v101 = v98 < 0x7f800001u ? v100 : 0x7fffffffu;
        const uint v102 = simd_shuffle_xor(v101, ushort(1));
        const uint v103 = uint(max(int(v101), int(v102)));
        const uint v104 = simd_shuffle_xor(v103, ushort(2));
        const uint v105 = uint(max(int(v103), int(v104)));
        const uint v106 = simd_shuffle_xor(v105, ushort(4));
        const uint v107 = uint(max(int(v105), int(v106)));
        const uint v108 = simd_shuffle_xor(v107, ushort(8));
        const uint v109 = uint(max(int(v107), int(v108)));
        const uint v110 = simd_shuffle_xor(v109, ushort(16));
        const uint v111 = uint(max(int(v109), int(v110)));
        if (v70 != 0u) *(threadgroup uint*)(shares_2_) = v111;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v114 = *(threadgroup uint*)(shares_2_);
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v116 = v114 ^ 0x7fffffffu;
        const uint v117 = int(v114) < int(0u) ? v116 : v114;
        const float v118 = as_type<float>(v117);
        uint v121 = v18;
        for (uint chunk_120 = 0u; chunk_120 < v40; ++chunk_120) {
            const uint v123 = chunk_120 * 4u;
            const uint v124 = v65 + v123;
            const uint v125 = uint(min(int(v124), int(v66)));
            const uint v126 = v124 < v16 ? 1u : 0u;
            const uint v127 = v125 * 32u;
            const uint v128 = v63 + v127;
            const uint v129 = v125 * 128u;
            const uint v130 = v64 + v129;
            const float v131 = v126 != 0u ? *(threadgroup float*)(left_ + int(v130)) : 0.0f;
            const uint v132 = v131 < v118 ? v18 : v128;
            const uint v133 = uint(min(int(v132), int(v121)));
            const uint v134 = v124 < v16 ? v133 : v121;
            v121 = v134;
        }
        *(threadgroup uint*)(shares_3_ + v68) = v121;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v137 = *(threadgroup uint*)(shares_3_ + v64);
        const uint v138 = *(threadgroup uint*)(shares_3_ + v64 + 128);
        const uint v139 = *(threadgroup uint*)(shares_3_ + v64 + 256);
        const uint v140 = *(threadgroup uint*)(shares_3_ + v64 + 384);
        const uint v141 = uint(min(int(v137), int(v139)));
        const uint v142 = uint(min(int(v138), int(v140)));
        const uint v143 = uint(min(int(v141), int(v142)));
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v145 = simd_shuffle_xor(v143, ushort(1));
        const uint v146 = uint(min(int(v143), int(v145)));
        const uint v147 = simd_shuffle_xor(v146, ushort(2));
        const uint v148 = uint(min(int(v146), int(v147)));
        const uint v149 = simd_shuffle_xor(v148, ushort(4));
        const uint v150 = uint(min(int(v148), int(v149)));
        const uint v151 = simd_shuffle_xor(v150, ushort(8));
        const uint v152 = uint(min(int(v150), int(v151)));
        const uint v153 = simd_shuffle_xor(v152, ushort(16));
        const uint v154 = uint(min(int(v152), int(v153)));
        if (v70 != 0u) *(threadgroup uint*)(shares_4_) = v154;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v157 = *(threadgroup uint*)(shares_4_);
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        const uint v159 = v157 * v2;
        const uint v160 = slice_31 + v159;
        const uint v161 = rank_73 * 8u;
        const uint v162 = v61 + v161;
        for (uint field_164 = 0u; field_164 < 2u; ++field_164) {
            const uint v165 = field_164 < 1u ? v160 : v117;
            const uint v166 = field_164 * 4u;
            const uint v167 = v162 + v166;
            if (v71 != 0u) *(device uint*)(out_ + int(v167)) = v165;
        }
        const uint v169 = v157 * 4u;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        if (v71 != 0u) *(threadgroup float*)(left_ + int(v169)) = -3.4028235e+38f;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    }
}
