# One image for the controller, sshd and the agent. "make image" builds it, from
# a context that holds the binary as linux/ARCH/kubectl-monok8s.
ARG BASE=docker.io/library/debian:bookworm-slim
FROM ${BASE}

# The package makes host keys, which must not be shared: each node makes its own.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates openssh-server rsync \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/* /etc/ssh/ssh_host_*

ARG TARGETPLATFORM
COPY ${TARGETPLATFORM}/kubectl-monok8s /usr/local/bin/kubectl-monok8s
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/kubectl-monok8s"]
