import torch
from vllm.platforms.interface import Platform, PlatformEnum


class PaperPlatform(Platform):
    _enum = PlatformEnum.OOT
    device_name = device_type = "cpu"
    supported_dtypes = (torch.bfloat16,)

    @classmethod
    def import_kernels(cls) -> None:
        """The wheel's kernels need CUDA."""

    @classmethod
    def check_and_update_config(cls, vllm_config) -> None:
        vllm_config.parallel_config.worker_cls = "vllm.v1.worker.worker_base.WorkerBase"  # Never made.
        vllm_config.cache_config.enable_extensible_kv_cache = False
