import { vi } from 'vitest';
import { fakeTimerCases } from '../../nest/fake-timers.js';

fakeTimerCases(vi);
