#!/bin/bash
# Usage: sbatch nccl-tests-compare.sbatch NCCL_TESTS_BUILD_FOLDER
# Compares nccl-ucx with NCCL's own IB transport on two nodes. Adjust the GPU counts to your nodes.
#SBATCH --job-name=nccl-tests-compare
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --time=30
set -e

module load nccl-ucx

# On each node, before any GPU is involved.
srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 nccl-ucx check

nccl-tests-compare "${1:?give the folder that holds all_reduce_perf}" \
  --launcher 'srun --mpi=pmix' \
  --against IB \
  --collectives all_reduce,all_gather,reduce_scatter,alltoall,sendrecv \
  --logs "nccl-tests-compare-$SLURM_JOB_ID" \
  -- -b 8 -e 8G -f 2 -g 1
