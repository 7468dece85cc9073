package aws

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
)

type stubProfile struct {
	path, role string
	created    time.Time
}

func profileARN(path, name string) string { return "arn:aws:iam::1:instance-profile" + path + name }

func (s *stub) iam(action string, form url.Values) (reply, code string) {
	name := form.Get("InstanceProfileName")
	profile := s.profiles[name]
	switch {
	case action == "ListInstanceProfiles":
		return s.listProfiles(form), ""
	case action == "CreateInstanceProfile" && profile != nil:
		return "", "EntityAlreadyExists"
	case action == "CreateInstanceProfile":
		s.profiles[name] = &stubProfile{path: form.Get("Path"), created: time.Now()}
	case profile == nil, form.Get("RoleName") == "missing":
		return "", "NoSuchEntity"
	case action == "AddRoleToInstanceProfile" && profile.role != "":
		return "", "LimitExceeded"
	case action == "AddRoleToInstanceProfile":
		profile.role = form.Get("RoleName")
	case action == "RemoveRoleFromInstanceProfile":
		profile.role = ""
	case action == "DeleteInstanceProfile" && profile.role != "":
		return "", "DeleteConflict"
	case action == "DeleteInstanceProfile":
		delete(s.profiles, name)
	default:
		s.t.Errorf("unexpected call to IAM: %s", action)
	}
	return "", ""
}

func (s *stub) listProfiles(form url.Values) string {
	var members []string
	for _, name := range slices.Sorted(maps.Keys(s.profiles)) {
		profile := s.profiles[name]
		if !strings.HasPrefix(profile.path, form.Get("PathPrefix")) {
			continue
		}
		member := tag("InstanceProfileName", name) + tag("Path", profile.path) + tag("Arn", profileARN(profile.path, name)) +
			tag("CreateDate", profile.created.UTC().Format(time.RFC3339))
		if profile.role != "" {
			member += tag("Roles", tag("member", tag("RoleName", profile.role)))
		}
		members = append(members, member)
	}
	some, next := page(form.Get("Marker"), members)
	return tag("InstanceProfiles", each("member", some...)) + tag("IsTruncated", next != "") + tag("Marker", next)
}
