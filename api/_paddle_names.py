"""The names of Paddle 3.3.1 that gradsmith lacks, as benchmarks/paddle_names.py writes them.

A name here counts only while it is missing, so adding a function needs no change to this file.
"""

LEFT_OUT = {
    "gradsmith": """
        BFloat16Tensor BoolTensor ByteTensor CUDAPinnedPlace CUDAPlace CharTensor DataParallel
        DoubleTensor FloatTensor Generator HalfTensor IntTensor LongTensor MmapStorage Model
        ShortTensor Size XPUPinnedPlace adaptive_avg_pool1d asarray audio autocast batch callbacks
        check_shape common_ops_import compat conv1d cuda cuda_env dataset decomposition device
        disable_compat disable_signal_handler distribution enable_compat enable_static float8_e4m3fn
        float8_e5m2 flops functional geometric get_autocast_cpu_dtype get_autocast_dtype
        get_autocast_gpu_dtype get_cuda_rng_state get_flags hapi histogramdd hub inference
        is_autocast_enabled jit library onnx pir pir_utils profiler pstring quantization random
        range raw reader set_cuda_rng_state set_printoptions sparse special static summary sysconfig
        uint16 uint32 uint64 utils version vision
    """,
    "gradsmith.Tensor": """
        add_n apply_ block block_diag broadcast_shape broadcast_shapes broadcast_tensors byte
        cdouble cfloat char coalesce cols complex128 complex64 concat create_parameter create_tensor
        crows cuda data_ptr dense_dim float16 float32 float64 get_device get_map_tensor
        get_selected_rows get_strides get_tensor grad_ histogramdd indices inplace_version int16
        int32 int64 int8 is_coalesced is_cuda is_dense is_same_shape is_selected_rows is_sparse
        is_sparse_coo is_sparse_csr is_tensor layout multi_dot multiplex name nnz num_shard offset
        persistable pin_memory random_ reconstruct_from_ resize_ rows set_ set_string_list
        set_tensor set_vocab short sparse_dim stack stride strides to_dense to_sparse_coo
        to_sparse_csr type uint8 value values
    """,
    "gradsmith.amp": """
        accuracy_compare amp_lists debugging get_autocast_cpu_dtype get_autocast_gpu_dtype
        grad_scaler
    """,
    "gradsmith.autograd": """
        autograd backward_mode backward_utils ir_backward py_layer
    """,
    "gradsmith.base": """
        backward compiler core data_feed_desc data_feeder dataset device_worker dygraph
        dygraph_utils executor framework incubate initializer io layer_helper layer_helper_base
        layers libpaddle lod_tensor log_helper multiprocess_utils param_attr proto reader
        trainer_desc trainer_factory unique_name variable_index wrapped_decorator
    """,
    "gradsmith.distributed": """
        ConvParallel CountFilterEntry DistAttr DistModel InMemoryDataset ParallelEnv ParallelMode
        ProbabilityEntry QueueDataset ReduceOp ShardedStateDict ShardedWeight ShowClickEntry
        Strategy all_gather all_gather_object all_reduce alltoall alltoall_single backup_env barrier
        broadcast broadcast_object_list build_sharded_state_dict cloud_utils collective
        communication communicator create_nccl_config destroy_process_group entry_attr
        flex_checkpoint gather get_backend get_group gloo_barrier gloo_init_parallel_env
        gloo_release init_parallel_env io irecv is_available is_initialized isend launch
        load_merged_state_dict new_group parallel parallel_helper parallel_with_gloo passes ps recv
        recv_object_list reduce reduce_scatter restart_process_group rpc scatter scatter_object_list
        send send_object_list shard_weight sharding shutdown_process_group spawn split
        to_distributed to_static utils value_patch wait
    """,
    "gradsmith.distributed.auto_parallel": """
        auto_dp_utils constants high_level_api interface intermediate local_layer local_map
        moe_utils placement_type process_mesh random ring_attention ring_conv sharding static
        strategy
    """,
    "gradsmith.distributed.fleet": """
        CommunicateTopology DistributedStrategy Fleet HybridCommunicateGroup MultiSlotDataGenerator
        MultiSlotStringDataGenerator PaddleCloudRoleMaker Role UserDefinedRoleMaker UtilBase base
        cloud_utils data_generator dataset elastic fleet launch launch_utils meta_optimizers
        meta_parallel metrics model optimizer proto runtime scaler
    """,
    "gradsmith.distributed.fleet.utils": """
        DistributedInfer HDFSClient LocalFS fs hybrid_parallel_util log_util mix_precision_utils
        ps_util sequence_parallel_utils tensor_fusion_helper tensor_parallel_utils timer_helper
    """,
    "gradsmith.framework": """
        dtype framework io io_utils ir random recall_error
    """,
    "gradsmith.incubate": """
        LookAhead ModelAverage asp autograd autotune cc checkpoint distributed framework
        graph_khop_sampler graph_reindex graph_sample_neighbors graph_send_recv identity_loss
        inference jit layers multiprocessing operators optimizer passes segment_max segment_mean
        segment_min segment_sum tensor xpu
    """,
    "gradsmith.incubate.nn": """
        FusedBiasDropoutResidualLayerNorm FusedDropoutAdd FusedFeedForward FusedLinear
        FusedMultiHeadAttention FusedMultiTransformer FusedTransformerEncoderLayer loss
    """,
    "gradsmith.incubate.nn.functional": """
        batched_gemm blha_get_max_len block_multihead_attention build_src_rank_and_local_expert_id
        cal_aux_loss cross_entropy_with_softmax_bwd_w_downcast embedding_grad_add_to
        embedding_grad_add_to_ expand_modality_expert_id fast_ln fast_rms_norm fp8
        fp8_gemm_blockwise fp8_quant_blockwise fused_act_dequant fused_dot_product_attention
        fused_feedforward fused_gate_attention fused_multi_head_attention fused_multi_transformer
        fused_partial_rope fused_rms_norm_ext fused_stack_transpose_quant fused_swiglu_weighted_bwd
        fused_transformer fused_transpose_split_quant fused_transpose_wlch_split_quant
        fused_weighted_swiglu_act_quant int_bincount masked_multihead_attention moe_combine
        moe_combine_no_weight moe_gate_dispatch moe_gate_dispatch_and_quant
        moe_gate_dispatch_partial_nosoftmaxtopk moe_gate_dispatch_permute
        variable_length_memory_efficient_attention
    """,
    "gradsmith.io": """
        dataloader multiprocess_utils reader
    """,
    "gradsmith.linalg": """
        fp8_fp8_half_gemm_fused
    """,
    "gradsmith.metric": """
        metrics
    """,
    "gradsmith.nn": """
        AdaptiveMaxPool1d AdaptiveMaxPool2d AdaptiveMaxPool3d CircularPad1d CircularPad2d
        CircularPad3d ConstantPad1d ConstantPad2d ConstantPad3d Conv1d Conv2d Conv3d LPPool1d
        LPPool2d Module ModuleDict ModuleList ReflectionPad1d ReflectionPad2d ReflectionPad3d
        ReplicationPad1d ReplicationPad2d ReplicationPad3d attention clip decode init layer modules
        parameter quant
    """,
    "gradsmith.nn.functional": """
        activation class_center_sample common conv distance extension flash_attention_v3_varlen
        input moe_permute moe_unpermute norm pooling sdpa sparse_attention vision
    """,
    "gradsmith.nn.initializer": """
        Bilinear assign bilinear constant dirac initializer kaiming lazy_init normal orthogonal
        uniform xavier
    """,
    "gradsmith.nn.utils": """
        dygraph_utils spectral_norm_hook transform_parameters weight_norm_hook
    """,
    "gradsmith.optimizer": """
        LBFGS adadelta adagrad adam adamax adamw asgd lamb lbfgs momentum nadam optimizer radam
        rmsprop rprop sgd
    """,
    "gradsmith.tensor": """
        array attribute compat_softmax creation layer_function_generator linalg logic manipulation
        math ops random search stat to_string
    """,
    "gradsmith.text": """
        Conll05st Imdb Imikolov Movielens UCIHousing WMT14 WMT16 datasets
    """,
}
