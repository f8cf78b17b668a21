import type { Operation } from '../operations.js';
import type { Answer } from '../store.js';

/** Operations that go in one script call. In a Cluster they share a slot. */
export interface Job {
  readonly operations: readonly Operation[];
  readonly answer: Answer;
  /** They were sent here by ASK, because their slot is on its way to this node. */
  readonly asking?: boolean;
}

export function failAll({ operations, answer }: Job, failure: Error): void {
  for (let index = 0; index < operations.length; index++) answer(index, failure);
}

/** The picked operations of a job, as a job of their own. */
export function partOf({ operations, answer, asking }: Job, indexes: readonly number[]): Job {
  return {
    operations: indexes.map((index) => operations[index] as Operation),
    answer: (index, outcome) => answer(indexes[index] as number, outcome),
    asking,
  };
}

/** Gives `job` without the operations that are `picked`. Those are left for `answer`. */
export function without(
  job: Job,
  picked: (operation: Operation) => boolean,
  answer: (index: number) => void,
): Job {
  const rest: number[] = [];
  job.operations.forEach((operation, index) => (picked(operation) ? answer(index) : rest.push(index)));
  return partOf(job, rest);
}

/** Fails the operations that could give somebody a new right, and gives the others. */
export function refuseGrants(job: Job, failure: Error): Job {
  return without(
    job,
    (operation) => operation.type === 'acquire' || (operation.type === 'advance' && operation.version > 0),
    (index) => job.answer(index, failure),
  );
}

/** One job for each value of `groupOf`, each with its operations in order. */
export function split<Group>(job: Job, groupOf: (operation: Operation) => Group): [Group, Job][] {
  const { operations } = job;
  if (operations.length === 1) return [[groupOf(operations[0] as Operation), job]];
  const groups = new Map<Group, number[]>();
  operations.forEach((operation, index) => {
    const group = groupOf(operation);
    if (!groups.get(group)?.push(index)) groups.set(group, [index]);
  });
  return [...groups].map(([group, indexes]) => [group, groups.size === 1 ? job : partOf(job, indexes)]);
}
