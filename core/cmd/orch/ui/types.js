// The parts of the API's answers that the page reads. Only tsc reads this file. An empty list or map may come as null.

/**
 * @typedef {Record<'Queued'|'Starting'|'Running'|'Complete'|'Failed'|'Lost'|'Unknown', number>} Counts
 * @typedef {{Summary: Record<string, Counts>,
 *   Children: {Pending: number, Running: number, Dead: number}, FailedChildren: number}} Summary
 * @typedef {{ID: string, Namespace: string, ParentID: string, Type: string, Priority: number, Status: string,
 *   Outcome?: string, CreateIndex: number, Meta?: Record<string, string>|null,
 *   Stop: boolean, NodePool: string, Datacenters: string[]|null, SubmitTime: number, JobModifyIndex: number}} JobBasics
 * @typedef {JobBasics & {JobSummary: Summary, Periodic: boolean, ParameterizedJob: boolean, Rollout: string,
 *   WaitsFor: string}} JobStub
 * @typedef {{Counts: Record<string, number>, Jobs: JobStub[], NextToken?: number, NextLaunch?: number,
 *   QueuedAllocations?: number, QueuedJobs?: number}} JobSurvey
 * @typedef {{Source: string, Format: string, Variables?: string, VariableFlags?: Record<string, string>|null}} Submission
 * @typedef {{Services: {Checks: unknown[]|null}[]|null}} WithServices
 * @typedef {WithServices & {Name: string, Driver: string, Resources: {CPU: number, Cores: number, MemoryMB: number}}} Task
 * @typedef {WithServices & {Name: string, Count: number, Tasks: Task[], After?: string[]}} Group
 * @typedef {{Spec: string, Specs: string[]|null, TimeZone: string, Enabled: boolean, ProhibitOverlap: boolean}} Periodic
 * @typedef {JobBasics & {Version: number, TaskGroups: Group[], Periodic: Periodic|null, ParameterizedJob: object|null,
 *   Region: string, Dispatched: boolean, Stable: boolean, After?: string[],
 *   VersionTag?: {Name: string, Description: string}|null}} Job
 *
 * @typedef {{Type: string, Time: number, DisplayMessage: string, ExitCode: number, Signal: number}} TaskEvent
 * @typedef {{State: string, Failed: boolean, Restarts: number, Events: TaskEvent[]|null}} TaskState
 * @typedef {{ID: string, Name: string, Namespace: string, JobID: string, JobType: string, JobVersion: number, TaskGroup: string,
 *   NodeID: string, NodeName: string, ClientStatus: string, DesiredStatus: string, DesiredDescription: string,
 *   CreateTime: number, ModifyTime: number, NextAllocation: string, TaskStates: Record<string, TaskState>|null,
 *   DeploymentStatus: {Healthy: boolean|null, Canary: boolean}|null}} AllocStub
 * @typedef {{CPU: number, MemoryMB: number, DiskMB: number}} Amounts
 * @typedef {AllocStub & {Job: Job, Resources: Amounts, PreviousAllocation: string, TaskResources: Record<string, Amounts>,
 *   AllocatedResources: {Shared: {Ports: {Label: string, HostIP: string, Value: number}[]|null}}}} Alloc
 * @typedef {{CpuStats: {TotalTicks: number}, MemoryStats: {RSS: number, Usage: number}}} ResourceUsage
 * @typedef {{ID: string, Check: string, Service: string, Status: string, Output: string}} CheckResult
 * @typedef {{ID: string, Namespace: string, JobID: string, AllocID: string, NodeID: string, Address: string, Port: number,
 *   Status: string, Tags: string[]}} Instance
 * @typedef {{Path: string, Namespace: string, CreateTime: number, ModifyTime: number, ModifyIndex: number,
 *   Items?: Record<string, string>|null, Lock?: object}} Variable
 * @typedef {{ID: string, Name: string, Namespace: string, NodeID: string, PluginID: string, State: string, CapacityBytes: number,
 *   CreateTime: number, HostPath?: string, StateDescription?: string, RequestedCapabilities?: {AccessMode: string}[]|null,
 *   Allocations?: AllocStub[]|null}} HostVolume
 *
 * @typedef {{Position: number, JobID: string, Namespace: string, TaskGroup: string, Allocations: number, WaitingSince: number,
 *   Reason: string, NodePool: string, Priority: number, CPU: number, Cores: number, MemoryMB: number,
 *   Devices: Record<string, number>, GangSize: number}} QueueRow
 * @typedef {{Namespace: string, Share: number, CPU: number, MemoryMB: number}} Share
 * @typedef {{ID: string, Namespace: string, JobID: string, ParentID: string, NodeID: string, NodeName: string, StartedAt: string,
 *   EndedAt: string, RunSeconds: number, Outcome: string, OOMKilled: boolean, TimedOut: boolean, Reason: string}} HistoryRow
 *
 * @typedef {{Promoted: boolean, DesiredTotal: number, DesiredCanaries: number, PlacedAllocs: number,
 *   HealthyAllocs: number, UnhealthyAllocs: number, RequireProgressBy: string}} DeploymentGroup
 * @typedef {{ID: string, JobVersion: number, Status: string, StatusDescription: string, ModifyTime: number,
 *   CreateIndex: number, JobCreateIndex: number, JobModifyIndex: number, TaskGroups: Record<string, DeploymentGroup>|null}} Deployment
 * @typedef {{Name: string, Waiting: number, Verdict: string, Summary: string, Nearest: string,
 *   Reasons: {Text: string, Nodes: number}[]|null, Advice: string[]|null}} WhyGroup
 * @typedef {{Summary: string, Groups: WhyGroup[]|null}} Why
 * @typedef {{Type: string, Name?: string, ID?: string, Old?: string, New?: string, Fields?: Diff[]|null,
 *   Objects?: Diff[]|null, TaskGroups?: Diff[]|null, Tasks?: Diff[]|null, Updates?: Record<string, number>|null}} Diff
 * @typedef {{Diff: Diff, JobModifyIndex: number, Warnings: string,
 *   Annotations: {PreemptedAllocs: AllocStub[]|null, DesiredTGUpdates: Record<string, {Preemptions: number}>}|null,
 *   FailedTGAllocs: Record<string, {CoalescedFailures: number}>|null}} Plan
 *
 * @typedef {{ID: string, Name: string, Datacenter: string, NodePool: string, State: string, Allocations: number,
 *   UsedCPU: number, CPU: number, UsedMemoryMB: number, MemoryMB: number, UsedDiskMB: number,
 *   DiskMB: number, Time: number}} NodeUsage
 * @typedef {{Columns: string[], Rows: unknown[][]}} Columns
 * @typedef {{Vendor: string, Type: string, Name: string, Count: number,
 *   Instances: {ID: string, Healthy: boolean, HealthDescription: string}[]}} NodeDevice
 * @typedef {{Cpu: {CpuShares: number}, Memory: {MemoryMB: number}, Disk: {DiskMB: number}, Devices?: NodeDevice[]}} NodeResources
 * @typedef {{Name: string, Error: string, Override: string, Warnings: string[]|null,
 *   Facts: {Name: string, Value: string, Origin: string, Source: string}[]|null}} Probe
 * @typedef {{ID: string, Name: string, Datacenter: string, NodePool: string, NodeClass: string, Address: string,
 *   Version: string, Status: string, StatusDescription: string, Drain: boolean, SchedulingEligibility: string,
 *   NodeResources: NodeResources, ReservedResources: NodeResources, Probes: Probe[]|null,
 *   Drivers: Record<string, {Detected: boolean, Healthy: boolean, HealthDescription: string}>|null,
 *   ModifyIndex: number, StatusUpdatedAt: number, LastDrain: {Status: string, UpdatedAt: string}|null,
 *   DrainStrategy: {StartedAt: string, ForceDeadline: string, IgnoreSystemJobs: boolean}|null,
 *   Allocated: Amounts & {Allocations: number, HiddenAllocations: number, Devices: Record<string, string[]>},
 *   HostVolumes: Record<string, {Path: string, ReadOnly: boolean}>|null,
 *   Events: {Timestamp: string, Subsystem: string, Message: string}[]|null,
 *   Attributes: Record<string, string>|null, Meta: Record<string, string>|null}} ClusterNode
 *
 * @typedef {{CPU: number, Cores: number, MemoryMB: number, MemoryMaxMB: number, Allocations: number,
 *   Storage: {VariablesMB: number, HostVolumesMB: number}|null, Devices: {Name: string, Count: number}[]|null,
 *   NodePool?: string, NodePools?: QuotaAmounts[]|null}} QuotaAmounts
 * @typedef {{Region: string, RegionLimit: QuotaAmounts|null}} QuotaLimit
 * @typedef {{Name: string, Description: string, Limits: QuotaLimit[]|null}} Quota
 * @typedef {{Name: string, Used: Record<string, QuotaLimit>|null}} QuotaUsage
 * @typedef {{Name: string, Kind: string, Version: string, Enabled: boolean, Healthy: boolean, Summary: string,
 *   Error: string, Note: string}} AgentPlugin
 * @typedef {{Name: string, Kind: string, Healthy: number, Unhealthy: number, Undetected: number, Absent: number,
 *   Problems: {NodeID: string, NodeName: string, Text: string}[]}} PluginTally
 */

/**
 * A description of an element, and what may be among its children. An Element stays as it is, for its owner to change.
 * @typedef {Record<string, unknown>} Props
 * @typedef {{tag: string, props: Props, children: (Shape|Element|string)[]}} Shape
 * @typedef {Shape|Element|string|number|false|null|undefined|Children} Child
 * @typedef {{readonly [at: number]: Child, readonly length: number, flat: unknown}} Children
 */
