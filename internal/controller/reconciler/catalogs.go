package reconciler

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/control"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Catalog returns a reader of one catalog. While a catalog at a URL is unchanged, each later read costs one conditional request.
func (r *Reconciler) Catalog(source v1alpha1.CatalogSource, caBundle string) control.CatalogReader {
	fetcher := &catalog.Fetcher{URL: source.URL, CABundle: caBundle, PublicKeys: source.Keys()}
	return func(ctx context.Context) (control.Reading, error) { return r.readCatalog(ctx, source, fetcher) }
}

// readCatalog reads and parses a catalog. It returns an error only if ctx ends, or if the request for the catalog's ConfigMap fails with an
// error other than NotFound. Any other failure is returned in the field Reading.Problem.
func (r *Reconciler) readCatalog(ctx context.Context, source v1alpha1.CatalogSource, fetcher *catalog.Fetcher) (control.Reading, error) {
	read, content := control.Reading{Name: "the catalog"}, source.Inline
	_, problem := download.NewClient(fetcher.CABundle)
	switch {
	case problem != nil:
		read.Name = "spec"
	case source.URL != "":
		read.Name += " at " + download.Redact(source.URL)
		content, problem = fetcher.Fetch(ctx)
	case source.ConfigMapRef != nil:
		read.Name += fmt.Sprintf(" in configmap %s/%s", r.namespace, source.ConfigMapRef.Name)
		var configMap corev1.ConfigMap
		problem = r.client.Get(ctx, client.ObjectKey{Namespace: r.namespace, Name: source.ConfigMapRef.Name}, &configMap)
		if problem == nil {
			content, problem = entry(&configMap, source.ConfigMapRef.Key, source.Keys())
		} else if !apierrors.IsNotFound(problem) {
			return read, problem
		}
	}
	if problem == nil {
		read.Catalog, problem = catalog.Parse(content)
	}
	if problem != nil {
		read.Catalog, read.Problem, read.Unreachable = nil, fmt.Errorf("%s: %w", read.Name, problem), catalog.IsTemporary(problem)
	}
	return read, ctx.Err()
}

// entry returns the catalog that a ConfigMap holds under key, and checks its signature if there are keys. The key argument may be empty
// if the ConfigMap has only one entry. The ConfigMap's binaryData is searched too, because kubectl puts a file there if the file is not
// UTF-8.
func entry(configMap *corev1.ConfigMap, key string, publicKeys []string) (string, error) {
	entries := map[string]string{}
	maps.Copy(entries, configMap.Data)
	for name, data := range configMap.BinaryData {
		entries[name] = string(data)
	}
	keys := slices.Sorted(maps.Keys(entries))
	if key == "" && len(keys) == 1 {
		key = keys[0]
	}
	if _, ok := entries[key]; !ok {
		return "", fmt.Errorf("configMapRef.key is %q, but must be one of the ConfigMap's keys: %q", key, keys)
	}
	return catalog.Read(publicKeys, func(suffix string) ([]byte, error) {
		content, ok := entries[key+suffix]
		if !ok {
			return nil, fmt.Errorf("the ConfigMap has no key %q", key+suffix)
		}
		return []byte(content), nil
	})
}
