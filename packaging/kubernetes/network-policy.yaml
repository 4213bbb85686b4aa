# Only the pods of job.yaml may connect to each other. NCCL and the plugin listen on TCP ports that the kernel
# picks, so this names none. It has no effect on RDMA, on pods with hostNetwork, or without a network plugin that
# enforces policies. No cluster has run this.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: train
spec:
  podSelector:
    matchLabels:
      app: train
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app: train
