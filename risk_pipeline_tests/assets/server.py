"""Dagster's real web server and daemon on loopback, driven through GraphQL as the UI drives them."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx

REPOSITORY = {"repositoryName": "__repository__", "repositoryLocationName": "risk_pipeline.definitions"}


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.5)
    return found


@contextmanager
def serving(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = [sys.executable, "-m", "risk_pipeline", "ui", "--port", str(port)]
    process = subprocess.Popen(arguments, cwd=project.folder, start_new_session=True)
    try:
        yield Server(port)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Server:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        until(self._is_up)

    def _is_up(self):
        with suppress(httpx.TransportError):
            return self.ask("{assetNodes {id}}")

    def ask(self, query, **variables):
        body = {"query": query, "variables": variables}
        answer = httpx.post(f"{self.url}/graphql", json=body, trust_env=False, timeout=120).json()
        assert "errors" not in answer, answer
        [found] = answer["data"].values()
        return found

    def reload(self):
        self.ask("mutation {reloadWorkspace {__typename}}")

    def shown(self):
        """By asset and month: FRESH, STALE or FAILED, and the data version. What was never made is left out."""
        nodes = self.ask("""{assetNodes {
            assetKey {path} isMaterializable partitionKeys staleStatus dataVersion
            assetPartitionStatuses {... on TimePartitionStatuses {ranges {startKey endKey status}}}}}""")
        nodes = [node for node in nodes if node["isMaterializable"]]
        infos = self.ask(
            """query($keys: [AssetKeyInput!]!) {assetsLatestInfo(assetKeys: $keys) {
                assetKey {path} latestRun {id status} latestMaterialization {runId}}}""",
            keys=[node["assetKey"] for node in nodes],
        )
        red = [
            each["assetKey"]
            for each in infos
            if (run := each["latestRun"])
            and run["status"] == "FAILURE"
            and run["id"] != (each["latestMaterialization"] or {}).get("runId")
        ]
        found = {}
        for node in nodes:
            name, ranges = node["assetKey"]["path"][-1], node["assetPartitionStatuses"].get("ranges", [])
            if not node["partitionKeys"]:
                found[name, None] = "FAILED" if node["assetKey"] in red else node["staleStatus"], node["dataVersion"]
                continue
            by_month = self.ask(
                """query($key: AssetKeyInput!) {assetNodeOrError(assetKey: $key) {
                    ... on AssetNode {staleStatusByPartition dataVersionByPartition}}}""",
                key=node["assetKey"],
            )
            for month, status, version in zip(node["partitionKeys"], *by_month.values(), strict=True):
                [colour] = [each["status"] for each in ranges if each["startKey"] <= month <= each["endKey"]] or [
                    status
                ]
                found[name, month] = status if colour == "MATERIALIZED" else colour, version
        return {key: state for key, state in found.items() if state[0] != "MISSING"}

    def runs(self, job):
        """Those on the job's own page, the latest first."""
        return self.ask(
            """query($job: PipelineSelector!) {pipelineOrError(params: $job) {... on Pipeline {runs {id status}}}}""",
            job=REPOSITORY | {"pipelineName": job},
        )["runs"]

    def launch(self, job, config=None, tags=()):
        """The run's error, which is empty if it succeeded."""
        parameters = {"selector": REPOSITORY | {"jobName": job}, "runConfigData": config or {}}
        launched = self.ask(
            """mutation($run: ExecutionParams!) {launchRun(executionParams: $run) {
                ... on LaunchRunSuccess {run {id}} ... on PythonError {message}}}""",
            run=parameters | {"executionMetadata": {"tags": list(tags)}},
        )
        return self.error_of(launched["run"]["id"])

    def error_of(self, run):
        query = """query($id: ID!) {runOrError(runId: $id) {... on Run {status eventConnection {events {
            ... on ExecutionStepFailureEvent {error {message}} ... on RunFailureEvent {message}}}}}}"""
        until(lambda: self.ask("query($id: ID!) {runOrError(runId: $id) {... on Run {endTime}}}", id=run)["endTime"])
        events = self.ask(query, id=run)["eventConnection"]["events"]
        return "".join(each.get("error", each)["message"] for each in events if each)

    def backfill(self, months, assets):
        chosen = {"partitionNames": months, "assetSelection": [{"path": ["pay", name]} for name in assets]}
        id = self.ask(
            """mutation($p: LaunchBackfillParams!) {launchPartitionBackfill(backfillParams: $p) {
                ... on LaunchBackfillSuccess {backfillId}}}""",
            p=chosen,
        )["backfillId"]
        query = "query($id: String!) {partitionBackfillOrError(backfillId: $id) {... on PartitionBackfill {status}}}"
        return lambda: self.ask(query, id=id)["status"]

    def tick(self):
        """A tick of the nightly schedule, without the wait for its minute: why it skipped, or its run's error."""
        result = self.ask(
            """mutation($s: ScheduleSelector!, $time: Float) {scheduleDryRun(selectorData: $s, timestamp: $time) {
                ... on DryRunInstigationTick {evaluationResult {
                skipReason error {message} runRequests {tags {key value}}}}}}""",
            s=REPOSITORY | {"scheduleName": "pay_nightly"},
            time=time.time(),
        )["evaluationResult"]
        assert not result["error"], result
        return result["skipReason"] or self.launch("pay_rescore", tags=result["runRequests"][0]["tags"])

    def start_schedule(self):
        return self.ask(
            """mutation($s: ScheduleSelector!) {startSchedule(scheduleSelector: $s) {
                ... on ScheduleStateResult {scheduleState {id}}}}""",
            s=REPOSITORY | {"scheduleName": "pay_nightly"},
        )["scheduleState"]["id"]

    def stop_schedule(self, id):
        self.ask("mutation($id: String) {stopRunningSchedule(id: $id) {__typename}}", id=id)

    def page(self, asset):
        """The texts and paths with which the asset's page opens."""
        [latest] = self.ask(
            """query($key: AssetKeyInput!) {assetNodeOrError(assetKey: $key) {... on AssetNode {
                assetMaterializations(limit: 1) {metadataEntries {label ... on TextMetadataEntry {text}
                ... on PathMetadataEntry {path} ... on MarkdownMetadataEntry {mdStr}}}}}}""",
            key={"path": ["pay", asset]},
        )["assetMaterializations"]
        return {entry.pop("label"): "".join(entry.values()) for entry in latest["metadataEntries"]}
