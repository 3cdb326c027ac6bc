package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const maxCABundleBytes, maxKeyBytes = 64 << 10, 4 << 10

// resolve fills in the version, the catalog source and the CA bundle of spec. The plugin reads the catalog itself here, whether it is a
// file or a URL, so that a mistake is reported before anything is created. If the catalog's server is unreachable, does not have the file
// or requires a login, resolve only warns, and the controller checks the catalog later.
func (s *specFlags) resolve(ctx context.Context, spec *v1alpha1.OSUpgradeSpec, version string) (err error) {
	spec.Version = version
	if version != catalog.Stable {
		if spec.Version, err = catalog.Spell(version); err != nil {
			return fmt.Errorf("%w, or a channel such as %s", err, catalog.Stable)
		}
	}
	s.wanted, s.release.Version = spec.Version, spec.Version
	if s.caFile != "" {
		if spec.CABundle, err = s.app.readFile("ca-file", s.caFile, maxCABundleBytes); err != nil {
			return err
		}
		if _, err := download.NewClient(spec.CABundle); err != nil || strings.Contains(spec.CABundle, "PRIVATE KEY") {
			return fmt.Errorf("--ca-file %s must hold PEM certificates, and no private key", s.caFile)
		}
	}

	var key string
	if s.catalogKey != "" {
		if key, err = s.app.readFile("catalog-key", s.catalogKey, maxKeyBytes); err != nil {
			return err
		} else if key, err = catalog.ParseKey(key); err != nil {
			return fmt.Errorf("--catalog-key %s: %w", s.catalogKey, err)
		}
	}

	source, content := s.catalog, ""
	if scheme, rest, isURL := strings.Cut(source, "://"); isURL {
		if scheme = strings.ToLower(scheme); scheme != "http" && scheme != "https" {
			return fmt.Errorf("--catalog %s is neither a file's path nor an http or https address", download.Redact(source))
		}
		source = scheme + "://" + rest
		spec.Catalog.URL, spec.Catalog.PublicKey, source = source, key, download.Redact(source)
		content, err = catalog.Fetch(ctx, spec.Catalog.URL, spec.CABundle, key)
		if catalog.IsTemporary(err) || download.Unreachable(err) {
			s.app.warn(fmt.Sprintf("%s cannot be reached from this machine (%v), so only the controller will check it", source, err))
			return nil
		} else if download.Denied(err) {
			s.app.warn(source + " is missing or requires a login, so only the controller will check it. To log in, the controller uses the Secret named by install --download-secret")
			return nil
		}
	} else {
		content, err = catalog.Read(key, func(suffix string) ([]byte, error) { return s.app.readBytes(source+suffix, catalog.MaxBytes+1) })
		spec.Catalog.Inline = content
	}
	if err != nil {
		return flagError("catalog", source, err)
	}
	if s.release, err = catalog.Resolve(content, spec.Version); err != nil {
		return fmt.Errorf("--catalog %s: %w", source, err)
	}
	spec.Version = s.release.Version
	return nil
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
