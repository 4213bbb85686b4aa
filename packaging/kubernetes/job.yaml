# Two pods test the network between them, and then run train.py through the plugin. No cluster has run this.
#   head -c 24 /dev/urandom | base64 | kubectl create secret generic train --from-file=secret=/dev/stdin
#   kubectl apply -f network-policy.yaml -f job.yaml
# Replace train:1 with the image of the Dockerfile. For more pods, change completions, parallelism and PODS.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  # Gives the pods the names train-0.train and so on, as soon as they start.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    metadata:
      labels:
        app: train
    spec:
      subdomain: train
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: bench
          image: &image train:1
          command: [nccl-ucx, bench]
          args:
            - --rank=$(INDEX)
            - --size=$(PODS)
            - --rendezvous=train-0.train
            - --secret-file=/etc/train/secret
            - --timeout=600
          env: &env
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: PODS
              value: "2"
            - name: NCCL_NET_UCX_JOB_ID # names the job in top, its metrics and traces
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/job-name']
            - name: NCCL_SOCKET_IFNAME
              value: eth0
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - &secret
              name: secret
              mountPath: /etc/train
              readOnly: true
      containers:
        - name: train
          image: *image
          command: [nccl-ucx, run, --]
          args:
            - torchrun
            - --nnodes=$(PODS)
            - --node-rank=$(INDEX)
            - --nproc-per-node=1
            - --master-addr=train-0.train
            - train.py
          env: *env
          resources:
            limits:
              nvidia.com/gpu: 1 # as many as --nproc-per-node
          securityContext: *unprivileged
          volumeMounts:
            - *secret # for top
            - name: shm
              mountPath: /dev/shm
      volumes:
        - name: secret
          secret:
            secretName: train
        # A container's own 64 MiB is too little for NCCL.
        - name: shm
          emptyDir:
            medium: Memory
