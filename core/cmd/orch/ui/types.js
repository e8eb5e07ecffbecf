// The parts of the API's answers that the page reads. Only tsc reads this file. An empty list or map may come as null.

/**
 * @typedef {Record<'Queued'|'Starting'|'Running'|'Complete'|'Failed'|'Lost'|'Unknown', number>} Counts
 * @typedef {{Summary: Record<string, Counts>,
 *   Children: {Pending: number, Running: number, Dead: number}, FailedChildren: number}} Summary
 * @typedef {{ID: string, Namespace: string, ParentID: string, Type: string, Priority: number, Status: string,
 *   Outcome?: string,
 *   Stop: boolean, NodePool: string, Datacenters: string[]|null, SubmitTime: number, JobModifyIndex: number}} JobBasics
 * @typedef {JobBasics & {JobSummary: Summary, Periodic: boolean, ParameterizedJob: boolean}} JobStub
 * @typedef {{Name: string, Driver: string, Resources: {CPU: number, Cores: number, MemoryMB: number}}} Task
 * @typedef {{Name: string, Count: number, Tasks: Task[]}} Group
 * @typedef {JobBasics & {Version: number, TaskGroups: Group[], Periodic: object|null, ParameterizedJob: object|null,
 *   Region: string, Dispatched: boolean}} Job
 *
 * @typedef {{Type: string, Time: number, DisplayMessage: string}} TaskEvent
 * @typedef {{State: string, Failed: boolean, Restarts: number, Events: TaskEvent[]|null}} TaskState
 * @typedef {{ID: string, Name: string, Namespace: string, JobID: string, JobVersion: number, TaskGroup: string,
 *   NodeID: string, NodeName: string, ClientStatus: string, DesiredStatus: string, DesiredDescription: string,
 *   CreateTime: number, ModifyTime: number, NextAllocation: string, TaskStates: Record<string, TaskState>|null,
 *   DeploymentStatus: {Healthy: boolean|null, Canary: boolean}|null}} AllocStub
 * @typedef {{CPU: number, MemoryMB: number, DiskMB: number}} Amounts
 * @typedef {AllocStub & {Job: Job, Resources: Amounts, PreviousAllocation: string,
 *   AllocatedResources: {Shared: {Ports: {Label: string, HostIP: string, Value: number}[]|null}}}} Alloc
 *
 * @typedef {{Promoted: boolean, DesiredTotal: number, DesiredCanaries: number, PlacedAllocs: number,
 *   HealthyAllocs: number, UnhealthyAllocs: number}} DeploymentGroup
 * @typedef {{ID: string, JobVersion: number, Status: string, StatusDescription: string, ModifyTime: number,
 *   CreateIndex: number, TaskGroups: Record<string, DeploymentGroup>|null}} Deployment
 * @typedef {{Name: string, Waiting: number, Verdict: string, Summary: string, Nearest: string,
 *   Reasons: {Text: string, Nodes: number}[]|null, Advice: string[]|null}} WhyGroup
 * @typedef {{Summary: string, Groups: WhyGroup[]|null}} Why
 * @typedef {{Type: string, Name?: string, ID?: string, Old?: string, New?: string, Fields?: Diff[]|null,
 *   Objects?: Diff[]|null, TaskGroups?: Diff[]|null, Tasks?: Diff[]|null, Updates?: Record<string, number>|null}} Diff
 * @typedef {{Diff: Diff, JobModifyIndex: number, Warnings: string,
 *   FailedTGAllocs: Record<string, {CoalescedFailures: number}>|null}} Plan
 *
 * @typedef {{ID: string, Name: string, Datacenter: string, NodePool: string, State: string, Allocations: number,
 *   UsedCPU: number, CPU: number, UsedMemoryMB: number, MemoryMB: number, UsedDiskMB: number,
 *   DiskMB: number}} NodeUsage
 * @typedef {{Cpu: {CpuShares: number}, Memory: {MemoryMB: number}, Disk: {DiskMB: number}}} NodeResources
 * @typedef {{Name: string, Error: string, Override: string, Warnings: string[]|null,
 *   Facts: {Name: string, Value: string, Origin: string, Source: string}[]|null}} Probe
 * @typedef {{ID: string, Name: string, Datacenter: string, NodePool: string, NodeClass: string, Address: string,
 *   Version: string, Status: string, StatusDescription: string, Drain: boolean, SchedulingEligibility: string,
 *   NodeResources: NodeResources, ReservedResources: NodeResources, Probes: Probe[]|null,
 *   Drivers: Record<string, {Detected: boolean, Healthy: boolean, HealthDescription: string}>|null,
 *   Attributes: Record<string, string>|null, Meta: Record<string, string>|null}} ClusterNode
 *
 * @typedef {{CPU: number, Cores: number, MemoryMB: number, MemoryMaxMB: number, Allocations: number,
 *   Storage: {VariablesMB: number}|null, Devices: {Name: string, Count: number}[]|null,
 *   NodePool?: string, NodePools?: QuotaAmounts[]|null}} QuotaAmounts
 * @typedef {{Region: string, RegionLimit: QuotaAmounts|null}} QuotaLimit
 * @typedef {{Name: string, Description: string, Limits: QuotaLimit[]|null}} Quota
 * @typedef {{Name: string, Used: Record<string, QuotaLimit>|null}} QuotaUsage
 * @typedef {{Name: string, Kind: string, Version: string, Enabled: boolean, Healthy: boolean, Summary: string,
 *   Error: string, Note: string}} AgentPlugin
 * @typedef {{Name: string, Kind: string, Healthy: number, Unhealthy: number, Undetected: number,
 *   Problems: {NodeID: string, NodeName: string, Text: string}[]}} PluginTally
 */

/**
 * A description of an element, and what may be among its children. An Element stays as it is, for its owner to change.
 * @typedef {Record<string, unknown>} Props
 * @typedef {{tag: string, props: Props, children: (Shape|Element|string)[]}} Shape
 * @typedef {Shape|Element|string|number|false|null|undefined|Children} Child
 * @typedef {{readonly [at: number]: Child, readonly length: number, flat: unknown}} Children
 */
