"""The names of Paddle 3.3.1 that gradsmith lacks, as benchmarks/paddle_names.py writes them.

A name here counts only while it is missing, so adding a function needs no change to this file.
"""

LEFT_OUT = {
    "gradsmith": """
        BFloat16Tensor BoolTensor ByteTensor CUDAPinnedPlace CUDAPlace CharTensor DataParallel
        DoubleTensor FloatTensor Generator HalfTensor IntTensor LongTensor MmapStorage Model
        ShortTensor Size XPUPinnedPlace adaptive_avg_pool1d angle argwhere as_complex as_real
        as_strided as_tensor asarray atleast_1d atleast_2d atleast_3d audio autocast baddbmm
        baddbmm_ base batch bernoulli_ binomial bitwise_invert bitwise_invert_ bitwise_left_shift
        bitwise_left_shift_ bitwise_right_shift bitwise_right_shift_ block_diag broadcast_shape
        broadcast_shapes bucketize callbacks cartesian_prod cat cauchy_ cdist cdouble cfloat
        check_shape clamp column_stack combinations compat complex concatenate conv1d conv3d crop
        cuda cumulative_trapezoid dataset decomposition deg2rad device diagflat diagonal_scatter
        diff digamma digamma_ disable_compat disable_signal_handler disable_static distribution div
        div_ double dsplit dstack dtype e enable_compat enable_static eq erfinv fft float
        float8_e4m3fn float8_e5m2 floor_mod floor_mod_ flops frac frac_ framework frexp from_numpy
        functional gammainc gammainc_ gammaincc gammaincc_ gammaln gammaln_ gcd gcd_ ge geometric
        geometric_ ger get_autocast_cpu_dtype get_autocast_dtype get_autocast_gpu_dtype
        get_cuda_rng_state get_flags greater gt half hapi heaviside histogram histogram_bin_edges
        histogramdd hsplit hstack hub hypot hypot_ i0 i0_ i0e i1 i1e in_dynamic_mode increment
        index_fill index_fill_ inf inference inner is_autocast_enabled is_complex is_empty
        is_floating_point is_integer isin isneginf isposinf isreal jit lcm lcm_ ldexp ldexp_ le less
        less_ lgamma lgamma_ log_normal log_normal_ logaddexp logspace lt manual_seed masked_scatter
        masked_scatter_ matrix_transpose median mod_ mode msort mul multigammaln multigammaln_
        multiplex nan nan_to_num nan_to_num_ nanmean nanmedian nanquantile nansum narrow ne negative
        newaxis nextafter normal_ onnx pdist permute pi pir poisson polar polygamma polygamma_
        positive profiler pstring quantile quantization rad2deg rand_like randint_like randn_like
        random range ravel raw reader renorm renorm_ reverse rot90 row_stack scatter_add
        scatter_add_ scatter_nd scatter_reduce select_scatter set_cuda_rng_state set_flags
        set_printoptions sgn signal signbit sinc sinc_ slice_scatter sparse special square_
        standard_gamma standard_normal static sub sub_ summary swapdims sysconfig t_ take
        take_along_dim tensor tensor_split tensordot text to_dlpack tolist trapezoid tril_indices
        triu_indices true_divide uint16 uint32 uint64 unflatten unique_consecutive utils vander
        vecdot version view view_as view_as_complex view_as_real vision vsplit vstack
    """,
    "gradsmith.Tensor": """
        add_n angle apply apply_ argwhere as_complex as_real as_strided atleast_1d atleast_2d
        atleast_3d baddbmm baddbmm_ bernoulli_ bfloat16 bitwise_invert bitwise_invert_
        bitwise_left_shift bitwise_left_shift_ bitwise_right_shift bitwise_right_shift_ block
        block_diag bool broadcast_shape broadcast_shapes broadcast_tensors bucketize byte cauchy_
        cdist cdouble cfloat char cholesky_inverse cholesky_solve clamp clamp_ coalesce cols
        combinations complex128 complex64 concat cond corrcoef cov create_parameter create_tensor
        crows cuda cumulative_trapezoid data_ptr deg2rad dense_dim detach_ device diagflat
        diagonal_scatter diff digamma digamma_ div div_ double dsplit eig eigvals eigvalsh eq erfinv
        erfinv_ exponential_ fill_diagonal_ fill_diagonal_tensor fill_diagonal_tensor_ float float16
        float32 float64 floor_mod floor_mod_ frac frac_ frexp gammainc gammainc_ gammaincc
        gammaincc_ gammaln gammaln_ gcd gcd_ ge geometric_ get_device get_map_tensor
        get_selected_rows get_strides get_tensor grad_ greater gt half heaviside histogram
        histogram_bin_edges histogramdd householder_product hsplit hypot hypot_ i0 i0_ i0e i1 i1e
        increment index_fill index_fill_ indices inner inplace_version int int16 int32 int64 int8
        is_coalesced is_complex is_contiguous is_cuda is_dense is_empty is_floating_point is_integer
        is_same_shape is_selected_rows is_sparse is_sparse_coo is_sparse_csr is_tensor isin isneginf
        isposinf isreal istft itemsize layout lcm lcm_ ldexp ldexp_ le less less_ lgamma lgamma_
        log_normal_ logaddexp long lstsq lt lu lu_unpack masked_scatter masked_scatter_
        matrix_transpose median mod_ mode msort mul mul_ multi_dot multigammaln multigammaln_
        multiplex name nan_to_num nan_to_num_ nanmean nanmedian nanquantile nansum narrow ne
        negative new_empty new_full new_ones new_zeros nextafter nnz num_shard offset ormqr
        pca_lowrank permute persistable pin_memory pinv polar polygamma polygamma_ qr quantile
        rad2deg random_ ravel reconstruct_from_ renorm renorm_ repeat requires_grad_ resize_ reverse
        rot90 rows scatter_add scatter_add_ scatter_nd scatter_reduce select_scatter set_
        set_string_list set_tensor set_vocab sgn short signbit sinc sinc_ slice_scatter slogdet
        sparse_dim split_with_sizes square_ stack stft stride strides sub sub_ svd_lowrank swapdims
        t_ take take_along_dim tensor_split tensordot to_dense to_sparse_coo to_sparse_csr
        top_p_sampling trapezoid true_divide type type_as uint8 unflatten unique_consecutive value
        values vander view view_as view_as_complex view_as_real vsplit
    """,
    "gradsmith.amp": """
        debugging get_autocast_cpu_dtype get_autocast_gpu_dtype
    """,
    "gradsmith.autograd": """
        ir_backward
    """,
    "gradsmith.distributed": """
        ConvParallel CountFilterEntry DistAttr DistModel InMemoryDataset ParallelEnv ParallelMode
        ProbabilityEntry QueueDataset ReduceOp ShardedStateDict ShardedWeight ShowClickEntry
        Strategy all_gather all_gather_object all_reduce alltoall alltoall_single barrier broadcast
        broadcast_object_list build_sharded_state_dict communication create_nccl_config
        destroy_process_group flex_checkpoint gather get_backend get_group gloo_barrier
        gloo_init_parallel_env gloo_release init_parallel_env io irecv is_available is_initialized
        isend launch load_merged_state_dict new_group passes ps recv recv_object_list reduce
        reduce_scatter restart_process_group rpc scatter scatter_object_list send send_object_list
        shard_weight sharding shutdown_process_group spawn split to_distributed to_static utils wait
    """,
    "gradsmith.distributed.auto_parallel": """
        intermediate static
    """,
    "gradsmith.distributed.fleet": """
        CommunicateTopology DistributedStrategy Fleet HybridCommunicateGroup MultiSlotDataGenerator
        MultiSlotStringDataGenerator PaddleCloudRoleMaker Role UserDefinedRoleMaker UtilBase base
        data_generator dataset elastic meta_optimizers meta_parallel metrics proto runtime
    """,
    "gradsmith.distributed.fleet.utils": """
        DistributedInfer HDFSClient LocalFS
    """,
    "gradsmith.incubate": """
        LookAhead ModelAverage asp autograd autotune cc checkpoint distributed framework
        graph_khop_sampler graph_reindex graph_sample_neighbors graph_send_recv identity_loss
        inference jit layers multiprocessing operators optimizer passes segment_max segment_mean
        segment_min segment_sum tensor xpu
    """,
    "gradsmith.incubate.nn": """
        FusedBiasDropoutResidualLayerNorm FusedDropoutAdd FusedFeedForward FusedLinear
        FusedMultiHeadAttention FusedMultiTransformer FusedTransformerEncoderLayer
    """,
    "gradsmith.incubate.nn.functional": """
        blha_get_max_len block_multihead_attention build_src_rank_and_local_expert_id cal_aux_loss
        cross_entropy_with_softmax_bwd_w_downcast embedding_grad_add_to_ expand_modality_expert_id
        fast_ln fast_rms_norm fp8_gemm_blockwise fp8_quant_blockwise fused_act_dequant
        fused_feedforward fused_multi_head_attention fused_multi_transformer fused_rms_norm_ext
        fused_stack_transpose_quant fused_swiglu_weighted_bwd fused_transpose_split_quant
        fused_transpose_wlch_split_quant fused_weighted_swiglu_act_quant int_bincount
        masked_multihead_attention moe_combine moe_gate_dispatch moe_gate_dispatch_and_quant
        moe_gate_dispatch_partial_nosoftmaxtopk moe_gate_dispatch_permute
        variable_length_memory_efficient_attention
    """,
    "gradsmith.io": """
        dataloader
    """,
    "gradsmith.linalg": """
        cholesky_inverse cholesky_solve cond corrcoef cov diagonal eig eigh eigvals eigvalsh
        fp8_fp8_half_gemm_fused householder_product lstsq lu lu_solve lu_unpack matrix_exp
        matrix_norm matrix_rank matrix_transpose ormqr pca_lowrank pinv qr slogdet svd svd_lowrank
        svdvals vecdot vector_norm
    """,
    "gradsmith.nn": """
        AdaptiveMaxPool1d AdaptiveMaxPool2d AdaptiveMaxPool3d CircularPad1d CircularPad2d
        CircularPad3d ConstantPad1d ConstantPad2d ConstantPad3d Conv1d Conv2d Conv3d LPPool1d
        LPPool2d Module ModuleDict ModuleList ReflectionPad1d ReflectionPad2d ReflectionPad3d
        ReplicationPad1d ReplicationPad2d ReplicationPad3d attention layer modules quant
    """,
    "gradsmith.nn.functional": """
        class_center_sample flash_attention_v3_varlen moe_permute moe_unpermute sparse_attention
    """,
    "gradsmith.nn.initializer": """
        Bilinear lazy_init
    """,
    "gradsmith.optimizer": """
        LBFGS
    """,
}
