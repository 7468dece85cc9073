package migrate

import (
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// variables are those of the environment that say where the groups are.
var variables = []string{"AWS_REGION", "ARM_SUBSCRIPTION_ID", "ARM_RESOURCE_GROUP", "ARM_VM_TYPE", "ARM_CLOUD"}

// fromEnv is the flag under which a variable joins the command line.
func fromEnv(variable string) string { return "env-" + strings.ReplaceAll(variable, "_", "-") }

// CommandLines returns the arguments of each Cluster Autoscaler that the objects deploy.
func CommandLines(objects []metav1.Object) [][]string {
	var lines [][]string
	for _, object := range objects {
		if deployment, ok := object.(*appsv1.Deployment); ok {
			for _, container := range deployment.Spec.Template.Spec.Containers {
				command := strings.Join(container.Command, " ")
				if strings.Contains(container.Image, "cluster-autoscaler") || strings.Contains(command, "cluster-autoscaler") {
					lines = append(lines, argumentsOf(container))
				}
			}
		}
	}
	return lines
}

func argumentsOf(container corev1.Container) []string {
	var args, values []string
	for _, env := range container.Env {
		if env.ValueFrom == nil {
			values = append(values, "$("+env.Name+")", env.Value)
		}
	}
	expand := strings.NewReplacer(values...)
	for _, words := range [][]string{container.Command, container.Args} {
		for _, word := range words {
			args = append(args, expand.Replace(word))
		}
	}
	// A shell's script holds the whole command line in one argument.
	if len(args) > 2 && strings.HasSuffix(args[0], "sh") && strings.HasPrefix(args[1], "-") && strings.HasSuffix(args[1], "c") {
		args = Words(args[2])
	}
	for _, variable := range variables {
		if value := expand.Replace("$(" + variable + ")"); !strings.HasPrefix(value, "$(") {
			args = append(args, "--"+fromEnv(variable)+"="+value)
		}
	}
	return args
}

var (
	comment = regexp.MustCompile(`(?m)(^|\s)#.*$`)
	program = regexp.MustCompile(`cluster-autoscaler["']?[\s\\]+["']?-`)
)

// Words returns Cluster Autoscaler's arguments from a command line, or from a script that runs it.
// None of its flags has a space in its value.
func Words(line string) []string {
	line = comment.ReplaceAllString(line, "")
	if at := program.FindStringIndex(line); at != nil && !strings.HasPrefix(strings.TrimSpace(line), "-") {
		line = line[at[0]:]
	}
	var words []string
	for word := range strings.FieldsSeq(line) {
		word = strings.Trim(word, `\"'`)
		if word != "" {
			words = append(words, word)
		}
	}
	return words
}

var flagName = regexp.MustCompile(`^--?[a-zA-Z]`)

// firstFlag reads the flag with which some arguments begin, and says how many of them it takes up.
// It takes --name=value, --name value and a bare --name, with one dash or two.
func firstFlag(args []string) (name, value string, words int) {
	name, value, joined := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
	switch {
	case joined:
		return name, value, 1
	case len(args) > 1 && !flagName.MatchString(args[1]):
		return name, args[1], 2
	default:
		return name, "true", 1
	}
}
