package testenv

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
)

// DocumentedPermissions returns the RBAC rules that the table in docs/security.md lists for a command.
func DocumentedPermissions(t testing.TB, command string) (rules []rbacv1.PolicyRule) {
	t.Helper()
	code := regexp.MustCompile("`([^`]+)`")
	words := func(cell string) (words []string) {
		for _, match := range code.FindAllStringSubmatch(cell, -1) {
			words = append(words, match[1])
		}
		return words
	}
	var rendered []string
	for line := range strings.Lines(string(Must(os.ReadFile(filepath.Join(Root(), "docs", "security.md")))(t))) {
		cells := strings.Split(line, "|")
		if strings.HasPrefix(line, "The *rendered kinds*") {
			rendered = words(line)
		}
		if len(cells) < 5 || !slices.Contains(words(cells[1]), command) {
			continue
		}
		resources := words(cells[3])
		if strings.Contains(cells[3], "rendered kinds") {
			resources = append(resources, rendered...)
		}
		for _, resource := range resources {
			name, group, _ := strings.Cut(resource, ".")
			rules = append(rules, rbacv1.PolicyRule{Verbs: words(cells[2]), APIGroups: []string{group}, Resources: []string{name}})
		}
	}
	if len(rules) == 0 {
		t.Fatalf("docs/security.md has no row for %q", command)
	}
	return rules
}
