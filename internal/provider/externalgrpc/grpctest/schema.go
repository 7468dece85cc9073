package grpctest

import (
	"maps"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Generation is a form of the protocol's messages.
type Generation string

// The generations, by the releases of Cluster Autoscaler that have them.
const (
	Old Generation = "1.25-1.34"
	New Generation = "1.35"
)

// Each message is a list of NUMBER:NAME:TYPE, where * marks a list. The protobuf library encodes
// them, so the server shares nothing with the client's codec.
var (
	common = map[string]string{
		"Empty":    "",
		"ByID":     "1:id:string",
		"Entry":    "1:key:string 2:value:string",
		"Node":     "1:providerID:string 2:name:string 3:labels:*Entry 4:annotations:*Entry",
		"ByNode":   "1:node:Node",
		"Group":    "1:id:string 2:min:int32 3:max:int32 4:debug:string",
		"OneGroup": "1:group:Group",
		"Groups":   "1:groups:*Group",
		"Size":     "1:size:int32",
		"Resize":   "1:delta:int32 2:id:string",
		"Delete":   "1:nodes:*Node 2:id:string",
		"Fault":    "1:code:string 2:text:string 3:class:int32",
		"Status":   "1:state:int32 2:fault:Fault",
		"Member":   "1:id:string 2:status:Status",
		"Members":  "1:members:*Member",
		"Time":     "1:seconds:int64 2:nanos:int32",
		"Price":    "1:price:double",
		"Label":    "1:label:string",
		"GPUTypes": "1:types:*Entry",
		"Defaults": "1:id:string 2:options:Options",
		"Chosen":   "1:options:Options",
	}
	generations = map[Generation]map[string]string{
		Old: {
			"Template": "1:node:bytes",
			"Period":   "1:node:Node 2:start:Time 3:end:Time",
			"Span":     "1:nanos:int64",
			"Options":  "1:threshold:double 2:gpuThreshold:double 3:unneeded:Span 4:unready:Span 5:provision:Span 6:zeroOrMax:bool 7:ignoreDaemons:bool",
		},
		New: {
			"Template": "2:node:bytes",
			"Period":   "1:node:Node 4:start:Time 5:end:Time",
			"Options":  "1:threshold:double 2:gpuThreshold:double 6:zeroOrMax:bool 7:ignoreDaemons:bool 8:unneeded:Time 9:unready:Time 10:provision:Time",
		},
	}
	// methods holds the request and the reply of each call.
	methods = map[string][2]protoreflect.Name{
		"Refresh":                     {"Empty", "Empty"},
		"NodeGroups":                  {"Empty", "Groups"},
		"NodeGroupForNode":            {"ByNode", "OneGroup"},
		"PricingNodePrice":            {"Period", "Price"},
		"GPULabel":                    {"Empty", "Label"},
		"GetAvailableGPUTypes":        {"Empty", "GPUTypes"},
		"NodeGroupTargetSize":         {"ByID", "Size"},
		"NodeGroupIncreaseSize":       {"Resize", "Empty"},
		"NodeGroupDecreaseTargetSize": {"Resize", "Empty"},
		"NodeGroupDeleteNodes":        {"Delete", "Empty"},
		"NodeGroupNodes":              {"ByID", "Members"},
		"NodeGroupTemplateNodeInfo":   {"ByID", "Template"},
		"NodeGroupGetOptions":         {"Defaults", "Chosen"},
	}
)

func (g Generation) schema() (protoreflect.FileDescriptor, error) {
	messages := maps.Clone(common)
	maps.Copy(messages, generations[g])
	file := &descriptorpb.FileDescriptorProto{Name: new("schema"), Syntax: new("proto3")}
	for name, fields := range messages {
		message := &descriptorpb.DescriptorProto{Name: &name}
		for _, text := range strings.Fields(fields) {
			parts := strings.Split(text, ":")
			number, _ := strconv.Atoi(parts[0])
			field := &descriptorpb.FieldDescriptorProto{Name: &parts[1], Number: new(int32(number))}
			kind, list := strings.CutPrefix(parts[2], "*")
			if list {
				field.Label = descriptorpb.FieldDescriptorProto_LABEL_REPEATED.Enum()
			}
			if scalar, ok := descriptorpb.FieldDescriptorProto_Type_value["TYPE_"+strings.ToUpper(kind)]; ok && messages[kind] == "" {
				field.Type = descriptorpb.FieldDescriptorProto_Type(scalar).Enum()
			} else {
				field.TypeName = new("." + kind)
			}
			message.Field = append(message.Field, field)
		}
		file.MessageType = append(file.MessageType, message)
	}
	return protodesc.NewFile(file, nil)
}
