package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const maxCABundleBytes, maxKeyBytes, maxKeys = 64 << 10, 4 << 10, 8

// resolve fills in the version, the catalog source and the CA bundle of spec, where flags give them. The plugin reads the catalog itself
// here, so that a mistake is reported before anything is created. If the catalog's server is unreachable, does not have the file or
// requires a login, resolve only warns, and the controller checks the catalog later.
func (s *specFlags) resolve(ctx context.Context, spec *v1alpha1.OSUpgradeSpec, version string) (err error) {
	spec.Version = version
	if version != catalog.Stable {
		if spec.Version, err = catalog.Spell(version); err != nil {
			return fmt.Errorf("%w, or a channel such as %s", err, catalog.Stable)
		}
	}
	s.wanted, s.release.Version = spec.Version, spec.Version
	if err := s.readCA(spec); err != nil {
		return err
	}
	if err := s.readSource(&spec.Catalog); err != nil {
		return err
	}

	name, content := cmp.Or(s.catalog, "of the policy"), spec.Catalog.Inline
	if address := spec.Catalog.URL; address != "" {
		name = download.Redact(address)
		content, err = catalog.Fetch(ctx, address, spec.CABundle, spec.Catalog.Keys())
	}
	switch {
	case spec.Catalog.ConfigMapRef != nil:
		return nil
	case catalog.IsTemporary(err) || download.Unreachable(err):
		s.app.warn(fmt.Sprintf("%s cannot be reached from this machine (%v), so only the controller will check it", name, err))
		return nil
	case download.Denied(err):
		s.app.warn(name + " is missing or requires a login, so only the controller will check it. To log in, the controller uses the Secret named by install --download-secret")
		return nil
	case err != nil:
		return flagError("catalog", name, err)
	}
	if s.release, err = catalog.Resolve(content, spec.Version); err != nil {
		return fmt.Errorf("--catalog %s: %w", name, err)
	}
	spec.Version = s.release.Version
	return nil
}

func (s *specFlags) readCA(spec *v1alpha1.OSUpgradeSpec) (err error) {
	if s.caFile == "" {
		return nil
	}
	if spec.CABundle, err = s.app.readFile("ca-file", s.caFile, maxCABundleBytes); err != nil {
		return err
	}
	if _, err := download.NewClient(spec.CABundle); err != nil || strings.Contains(spec.CABundle, "PRIVATE KEY") {
		return fmt.Errorf("--ca-file %s must hold PEM certificates, and no private key", s.caFile)
	}
	return nil
}

// readSource applies --catalog and --catalog-key to a source, which may hold a policy's earlier values.
func (s *specFlags) readSource(source *v1alpha1.CatalogSource) error {
	keys, err := s.readKeys()
	if err != nil {
		return err
	} else if !s.flags.Changed("catalog-key") {
		keys = source.Keys()
	}
	scheme, rest, isURL := strings.Cut(s.catalog, "://")
	switch scheme = strings.ToLower(scheme); {
	case s.catalog == "" && source.Inline != "" && len(keys) > 0:
		return errors.New("the policy holds a copy of a local file, which has no signature: pass --catalog too")
	case s.catalog == "":
	case isURL && scheme != "http" && scheme != "https":
		return fmt.Errorf("--catalog %s is neither a file's path nor an http or https address", download.Redact(s.catalog))
	case isURL:
		*source = v1alpha1.CatalogSource{URL: scheme + "://" + rest}
	default:
		content, err := catalog.Read(keys, func(suffix string) ([]byte, error) { return s.app.readBytes(s.catalog+suffix, catalog.MaxBytes+1) })
		if err != nil {
			return flagError("catalog", s.catalog, err)
		}
		*source, keys = v1alpha1.CatalogSource{Inline: content}, nil
	}
	if source.PublicKey, source.OtherKeys = "", nil; len(keys) > 0 {
		source.PublicKey, source.OtherKeys = keys[0], append(source.OtherKeys, keys[1:]...)
	}
	return nil
}

func (s *specFlags) readKeys() (keys []string, _ error) {
	if len(s.catalogKeys) > maxKeys {
		return nil, fmt.Errorf("--catalog-key may be given at most %d times", maxKeys)
	}
	for _, path := range s.catalogKeys {
		file, err := s.app.readFile("catalog-key", path, maxKeyBytes)
		if err != nil {
			return nil, err
		}
		key, err := catalog.ParseKey(file)
		if err != nil {
			return nil, fmt.Errorf("--catalog-key %s: %w", path, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// checkReachable refuses a catalog URL or an image URL with a loopback address, which the cluster could not reach. Such a URL is allowed if
// the API server has a loopback address too, because the cluster may then run on this machine.
func (s *specFlags) checkReachable(source v1alpha1.CatalogSource, apiServer string) error {
	addresses := []string{source.URL}
	for _, image := range s.release.Images {
		addresses = append(addresses, image.URL)
	}
	if i := slices.IndexFunc(addresses, download.IsLoopback); i >= 0 && !download.IsLoopback(apiServer) {
		return fmt.Errorf("%s is on this machine's loopback address, which the cluster cannot reach: serve it at an address that the nodes can reach", download.Redact(addresses[i]))
	}
	return nil
}
