package migrate

import (
	"slices"
	"strings"
)

// placeholder begins the value of a flag that the input does not give, and that the operator must fill in.
const placeholder = "YOUR-"

// flag adds a flag of `neap run`, unless it is there already.
func (r *Result) flag(name, value string) {
	if flag := "--" + name + "=" + value; !slices.Contains(r.RunFlags, flag) {
		r.RunFlags = append(r.RunFlags, flag)
	}
}

// only sets a flag of which one Neap has one value, or refuses the setting if an earlier one has given it another.
func (n notebook) only(flag, value, setting string) {
	i := slices.IndexFunc(n.RunFlags, func(set string) bool { return strings.HasPrefix(set, "--"+flag+"=") })
	switch set := "--" + flag + "=" + value; {
	case value == "":
	case i < 0:
		n.flag(flag, value)
	case strings.Contains(n.RunFlags[i], "="+placeholder):
		n.RunFlags[i] = set
	case !strings.EqualFold(n.RunFlags[i], set) && !strings.HasPrefix(value, placeholder):
		n.refuse(setting, "one Neap has one "+n.RunFlags[i]+"; import this by itself, and run another Neap for it")
	}
}

// required is only, with a placeholder for a value that the input lacks.
func (n notebook) required(flag, value, what, setting string) {
	if value == "" {
		value = placeholder + what
		n.drop(setting, "it is not in the input; fill in --"+flag)
	}
	n.only(flag, value, setting)
}
