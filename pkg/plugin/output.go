package plugin

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

const (
	formatJSON = "json"
	formatYAML = "yaml"
	formatWide = "wide"
	formatName = "name"
)

// format is the value of the flag --output (-o).
type format struct {
	value string
	// layouts are the command's own forms of text for people, such as formatWide.
	layouts []string
	// printer is nil while the output is text for people.
	printer printers.ResourcePrinter
}

func addFormat(cmd *cobra.Command, layouts ...string) *format {
	f := &format{layouts: layouts}
	cmd.Flags().VarP(f, "output", "o", "print as "+f.choices())
	completeFlag(cmd, "output", cobra.FixedCompletions(append([]string{formatJSON, formatYAML, "jsonpath="}, layouts...), cobra.ShellCompDirectiveNoFileComp))
	return f
}

func (f *format) String() string { return f.value }
func (f *format) Type() string   { return "FORMAT" }

func (f *format) choices() string {
	return strings.Join(append(slices.Clone(f.layouts), formatJSON, formatYAML), ", ") + " or jsonpath=TEMPLATE"
}

// Set offers no Go templates, because text/template stops the linker from dropping unused methods, and the binary is sent to every node.
func (f *format) Set(value string) (err error) {
	if f.value, f.printer = value, nil; slices.Contains(f.layouts, value) {
		return nil
	}
	switch value {
	case formatJSON:
		f.printer = printers.ResourcePrinterFunc(printJSON)
	case formatYAML:
		f.printer = &printers.YAMLPrinter{}
	default:
		f.printer, err = genericclioptions.NewJSONPathPrintFlags("", true).ToPrinter(value)
	}
	if genericclioptions.IsNoCompatiblePrinterError(err) {
		return errors.New("choose " + f.choices())
	}
	return err
}

// printJSON differs from kubectl's printer in its indent, which scripts and rendered files rely on.
func printJSON(o runtime.Object, w io.Writer) error {
	var indented bytes.Buffer
	err := json.Indent(&indented, o.(*runtime.Unknown).Raw, "", "  ")
	if err == nil {
		_, err = indented.WriteTo(w)
	}
	return err
}

func (f *format) isData() bool { return f.printer != nil }

// orYAML is for a command whose result is always data.
func (f *format) orYAML() *format {
	if f.isData() {
		return f
	}
	return &format{value: formatYAML, printer: &printers.YAMLPrinter{}}
}

// encode prints a result as data.
func (a *app) encode(as *format, value any) error {
	line, err := jsonLine(value)
	if err != nil {
		return err
	}
	var object runtime.Object = &runtime.Unknown{Raw: []byte(line)}
	if _, isPath := as.printer.(*printers.JSONPathPrinter); isPath {
		// From raw JSON, the printer would make a float of every number.
		fields := &unstructured.Unstructured{}
		if err := utiljson.Unmarshal([]byte(line), &fields.Object); err != nil {
			return err
		}
		object = fields
	}
	var printed bytes.Buffer
	if err := as.printer.PrintObj(object, &printed); err != nil {
		return err
	}
	// JSONPath prints strings as they are.
	if a.out.Terminal {
		_, err = a.out.Write(printed.Bytes())
	} else {
		_, err = printed.WriteTo(a.Out)
	}
	return err
}

// encodeChange prints one of a watch's results. JSON takes one line each.
func (a *app) encodeChange(as *format, value any) error {
	if as.value != formatJSON {
		return a.encode(as, value)
	}
	line, err := jsonLine(value)
	if err == nil {
		_, err = io.WriteString(a.Out, line)
	}
	return err
}

func jsonLine(value any) (string, error) {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return text.JSON(b.String()), err
}

// addNoHeaders returns a function that prints a table, whose first line is its headers.
func addNoHeaders(cmd *cobra.Command) func(a *app, table []string) {
	omit := cmd.Flags().Bool("no-headers", false, "leave out the table's headers")
	return func(a *app, table []string) {
		if *omit {
			table = table[1:]
		}
		a.out.SayAll(table)
	}
}
