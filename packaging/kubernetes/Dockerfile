# In a folder with the wheel and your train.py:
#   docker build -f packaging/kubernetes/Dockerfile -t train:1 FOLDER
# Any image with pip and glibc 2.28 or later will do, for CUDA or ROCm. For RDMA it also needs rdma-core's
# libraries, which on Debian and Ubuntu are in ibverbs-providers.
ARG BASE=pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime
FROM ${BASE}

COPY nccl_ucx-*.whl /tmp/
RUN python3 -m pip install --no-cache-dir --no-index /tmp/nccl_ucx-*.whl
COPY train.py /workspace/

WORKDIR /workspace
USER 65534
ENV HOME=/tmp
ENTRYPOINT ["nccl-ucx", "run", "--"]
