package cri

import (
	"context"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// StopContainers stops the running containers of a namespace's pods, which the kubelet then starts again.
func StopContainers(ctx context.Context, root, namespace string) error {
	const graceSeconds = 10
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	images, err := Connect(ctx, root)
	if err != nil {
		return err
	}
	defer images.Close()
	service := runtimeapi.NewRuntimeServiceClient(images.connection)
	list, err := service.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: &runtimeapi.ContainerFilter{
		State:         &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING},
		LabelSelector: map[string]string{"io.kubernetes.pod.namespace": namespace},
	}})
	if err != nil {
		return err
	}
	return kube.Each(list.GetContainers(), func(_ int, container *runtimeapi.Container) error {
		_, err := service.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: container.GetId(), Timeout: graceSeconds})
		return err
	})
}
