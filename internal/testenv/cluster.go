// Package testenv gives tests a real API server, the built plugin, and helpers that wait for conditions.
package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// ControlPlane is an etcd and a kube-apiserver, with no controllers and no kubelets.
type ControlPlane struct {
	*kube.Client

	// Kubeconfig is the path of an admin's kubeconfig, and Programs is the folder that holds kubectl.
	Kubeconfig, Programs string

	stop func() error
}

// Start starts a control plane. apiServerFlags holds extra flags, as alternating names and values. If Stop is never called, the control plane
// stops when this process ends. In both cases, its files are removed.
func Start(apiServerFlags ...string) (*ControlPlane, error) {
	programs := os.Getenv("KUBEBUILDER_ASSETS")
	if programs == "" {
		out, err := exec.CommandContext(context.Background(), filepath.Join(Root(), "hack", "provide"), "control-plane").Output()
		if err != nil {
			return nil, fmt.Errorf("cannot get the control plane's binaries with hack/provide control-plane: %w", err)
		}
		programs = strings.TrimSpace(string(out))
	}
	dir, err := os.MkdirTemp("", "monok8s-control-plane-")
	if err != nil {
		return nil, err
	}
	in, tether := func(name string) string { return filepath.Join(dir, name) }, filepath.Join(Root(), "hack", "tether")
	env := &envtest.Environment{BinaryAssetsDirectory: programs, ControlPlaneStartTimeout: 2 * time.Minute, UseExistingCluster: new(false)}
	env.ControlPlane.Etcd = &envtest.Etcd{Path: in("etcd"), DataDir: in("data")}
	env.ControlPlane.APIServer = &envtest.APIServer{Path: in("kube-apiserver"), CertDir: dir}
	env.ControlPlane.GetAPIServer().Configure().
		Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none").
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement").
		Append("disable-admission-plugins", "TaintNodesByCondition", "StorageObjectInUseProtection")
	for pair := range slices.Chunk(apiServerFlags, 2) {
		env.ControlPlane.GetAPIServer().Configure().Set(pair[0], pair[1])
	}
	c := &ControlPlane{Kubeconfig: in("kubeconfig"), Programs: programs, stop: sync.OnceValue(func() error { return errors.Join(env.Stop(), os.RemoveAll(dir)) })}
	var config *rest.Config
	if programs, err = filepath.Abs(programs); err == nil {
		err = errors.Join(os.Symlink(programs, in("programs")), os.Symlink(tether, in("etcd")), os.Symlink(tether, in("kube-apiserver")))
	}
	if err == nil {
		config, err = env.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the control plane from %s: %w", programs, err), os.RemoveAll(dir))
	}
	config.WarningHandler = rest.NoWarnings{}
	if c.Client, err = kube.New(config); err == nil {
		err = os.WriteFile(c.Kubeconfig, env.KubeConfig, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// Stop stops etcd and the API server. It is safe to call more than once.
func (c *ControlPlane) Stop() error { return c.stop() }

// Empty deletes the objects of the kinds that tests create, including CRDs and namespaces, and keeps the built-in objects. It deletes
// namespaced objects itself, because no namespace controller is running.
func (c *ControlPlane) Empty(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	kinds := []string{
		"OSUpgradePolicy", "OSUpgrade", "OSUpgradeProgress", "OSNode", "ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy", "Node", "Pod", "Event",
		"Deployment", "DaemonSet", "ReplicaSet", "StatefulSet", "Job", "CronJob", "Service", "ConfigMap", "Secret", "ServiceAccount", "Lease", "ResourceQuota", "PodDisruptionBudget",
		"RoleBinding", "Role", "ClusterRoleBinding", "ClusterRole",
	}
	if err := c.Typed.AdmissionregistrationV1().MutatingWebhookConfigurations().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
		return err
	}
	if err := errors.Join(
		c.Typed.StorageV1().VolumeAttachments().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		c.Typed.CoreV1().PersistentVolumes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
	); err != nil {
		return err
	}
	if err := kube.Each(kinds, func(_ int, kind string) error { return c.removeAll(ctx, kind) }); err != nil {
		return err
	}
	return errors.Join(c.removeAll(ctx, kube.CRD), c.removeAll(ctx, "Namespace"))
}

func (c *ControlPlane) removeAll(ctx context.Context, kind string) error {
	for {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kube.Ref{Kind: kind}.GroupVersionKind())
		if err := c.List(ctx, list); err != nil {
			return client.IgnoreNotFound(err)
		}
		left := 0
		for _, o := range list.Items {
			if builtIn(&o) {
				continue
			}
			left++
			if kind != kube.CRD && len(o.GetFinalizers()) > 0 {
				_ = c.Patch(ctx, &o, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
			}
			_ = c.Delete(ctx, &o, client.GracePeriodSeconds(0), client.PropagationPolicy(metav1.DeletePropagationBackground))
			if kind == "Namespace" {
				_, _ = c.Typed.CoreV1().Namespaces().Finalize(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: o.GetName()}}, metav1.UpdateOptions{})
			}
		}
		// The errors of Patch, Delete and Finalize are ignored, because the loop repeats until a list shows nothing left to delete.
		if left == 0 {
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func builtIn(o *unstructured.Unstructured) bool {
	name := o.GetName()
	return strings.HasPrefix(o.GetNamespace(), "kube-") || o.GetLabels()["kubernetes.io/bootstrapping"] != "" || name == "kubernetes" ||
		(o.GetKind() == "Namespace" && (name == "default" || strings.HasPrefix(name, "kube-")))
}
