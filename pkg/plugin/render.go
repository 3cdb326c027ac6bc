package plugin

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

func (a *app) renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render [COMPONENT...]",
		Short: "Print the manifests, without contacting a cluster",
		Long: `Prints the objects that install would apply, using only the flags and -f. The
same input gives the same bytes, in an order that kubectl apply accepts.

The components are controller, sshd and agent. If you name none, render prints
the controller, and sshd if --authorized-keys is given. With -f, it prints the
components in the file.`,
		Example: `  kubectl monok8s render --image registry.example/monok8s:v1 > monok8s.yaml
  kubectl monok8s render controller agent --skip-namespace -o json`,
	}
	settings := a.addSettings(cmd)
	skipNamespace := cmd.Flags().Bool("skip-namespace", false, "leave the Namespace out")
	output := addFormat(cmd)

	cmd.RunE = func(_ *cobra.Command, components []string) error {
		request, err := settings.request(components)
		if err != nil {
			return err
		}
		objects, err := request.Render(a.namespace())
		if err != nil {
			return err
		}
		if !*skipNamespace {
			namespace, err := render.Namespace(a.namespace())
			if err != nil {
				return err
			}
			objects = slices.Insert(objects, 0, namespace)
		}
		if output.isData() && output.value != formatYAML {
			return a.encode(output, map[string]any{"apiVersion": "v1", "kind": "List", "items": objects})
		}
		documents := output.orYAML()
		for _, o := range objects {
			if err := a.encode(documents, o); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}
